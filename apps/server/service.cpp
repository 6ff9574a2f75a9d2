#include "server/service.h"

#include <array>

#include "server/page.h"
#include "server/routes.h"
#include "server/wire.h"

namespace lodger::app::server {
namespace {

constexpr std::string_view kModelPrefix = "/v1/models/";

struct RouteEntry {
  std::string_view path;
  Response (*post)(const std::shared_ptr<Call>&, Fields&) = nullptr;  // else it is a GET
};

constexpr std::array<RouteEntry, 12> kRoutes = {{
    {"/v1/chat/completions", ChatCompletions},
    {"/v1/completions", Completions},
    {"/v1/responses", Responses},
    {"/v1/messages", Messages},
    {"/v1/messages/count_tokens", CountMessageTokens},
    {"/v1/embeddings", Embeddings},
    {"/v1/rerank", Rerank},
    {"/tokenize", Tokenize},
    {"/detokenize", Detokenize},
    {"/v1/models"},
    {"/health"},
    {"/metrics"},
}};

// The page's files and unknown paths are "other".
RouteEntry RouteOf(std::string_view path) {
  if (path.starts_with(kModelPrefix)) path = "/v1/models";
  for (const RouteEntry& route : kRoutes) {
    if (route.path == path) return route;
  }
  return {"other"};
}

Api ApiOf(const Exchange& exchange) {
  const bool anthropic = exchange.path().starts_with("/v1/messages") || exchange.Header("Anthropic-Version");
  return anthropic ? Api::kAnthropic : Api::kOpenAi;
}

// The usual cause is a base URL with one "/v1" too few or too many.
[[noreturn]] void RefusePath(const std::string& path) {
  std::string hint;
  for (const RouteEntry& route : kRoutes) {
    if (route.path == "/v1" + path || "/v1" + std::string(route.path) == path ||
        std::string(route.path) + "/" == path) {
      hint = " Did you mean " + std::string(route.path) + "?";
    }
  }
  throw ApiError(404, "There is no route " + Quoted(path) + "." + hint, "", "unknown_url");
}

Response ErrorResponse(const Exchange& exchange, const ApiError& error) {
  Response response{.status = error.status, .body = ErrorJson(ApiOf(exchange), error)};
  if (error.status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (error.status == 405) response.headers.emplace_back("Allow", RouteOf(exchange.path()).post ? "POST" : "GET, HEAD");
  if (error.status == 429 || error.status == 503) response.headers.emplace_back("Retry-After", "1");
  if (error.status == 504) response.headers.emplace_back("X-Should-Retry", "false");  // both SDKs heed it
  return response;
}

Response Preflight() {
  return {.status = 204,
          .headers = {{"Access-Control-Allow-Methods", "GET, POST"},
                      {"Access-Control-Allow-Headers", "Authorization, *"},
                      {"Access-Control-Max-Age", "600"}}};
}

}  // namespace

Service::Service(Guards guards, Workload& workload)
    : guards_(std::move(guards)), workload_(workload), start_time_(UnixTime()) {
  workload_.metrics.Add(Metric::kActiveRequests, "", 0);
}

Response Service::Answer(Exchange& exchange) const {
  const auto call = std::make_shared<Call>(exchange, workload_, RouteOf(exchange.path()).path);
  std::string origin;
  Response response;
  try {
    guards_.CheckHost(exchange);
    origin = guards_.CheckOrigin(exchange);
    response = exchange.method() == "OPTIONS" && !origin.empty() ? Preflight() : Route(exchange, call);
  } catch (const std::exception&) {
    response = ErrorResponse(exchange, call->Fail());
  }
  if (!response.stream) call->End(response.status);
  response.headers.emplace_back("Cache-Control", "no-store");
  response.headers.emplace_back("X-Content-Type-Options", "nosniff");
  if (!origin.empty()) {
    response.headers.emplace_back("Access-Control-Allow-Origin", origin);
    response.headers.emplace_back("Access-Control-Expose-Headers", "Retry-After, X-Should-Retry");
    response.headers.emplace_back("Vary", "Origin");
  }
  return response;
}

Response Service::Route(Exchange& exchange, const std::shared_ptr<Call>& call) const {
  const std::string& path = exchange.path();
  const RouteEntry route = RouteOf(path);
  std::optional<Response> file = PageFile(path);
  if (!file && route.path == "other") RefusePath(path);
  if (route.post ? exchange.method() != "POST" : exchange.method() != "GET" && exchange.method() != "HEAD") {
    throw ApiError(405, Quoted(path) + " takes only " + (route.post ? "POST." : "GET."));
  }
  if (file) return std::move(*file);
  if (path == "/health") {
    workload_.RefuseIfDraining();
    return {.body = R"({"status":"ok"})"};
  }

  guards_.CheckKey(exchange);
  if (path == "/metrics") {
    workload_.pool.ReportActivity();
    return {.content_type = "text/plain; version=0.0.4; charset=utf-8", .body = workload_.metrics.Text()};
  }
  if (!route.post) {
    if (path.size() <= kModelPrefix.size()) return {.body = ModelList(ApiOf(exchange))};
    const std::string name = path.substr(kModelPrefix.size());
    const ServedModel& model = workload_.pool.Find(name, "");
    return {.body = ModelJson(ApiOf(exchange), model, model.AdapterIn(name) ? name : model.id)};
  }
  // The body comes first, so that a slow sender holds no place.
  const std::string text = exchange.ReadBody();
  call->Admit();
  Fields body(ParseBody(text, exchange));
  return route.post(call, body);
}

std::string Service::ModelJson(Api api, const ServedModel& model, const std::string& id) const {
  const std::string context = model.description["context"].Dump();
  JsonObject json;
  json.Add("id", JsonString(id));
  if (api == Api::kOpenAi) {
    json.Add("object", R"("model")").Add("created", start_time_).Add("owned_by", R"("lodger")");
  } else {
    // The API's own value for a release date that is not known.
    json.Add("type", R"("model")").Add("display_name", JsonString(id)).Add("created_at", R"("1970-01-01T00:00:00Z")");
    json.Add("lifecycle", R"("active")").Add("max_input_tokens", context);
  }
  json.Add("task", JsonString(model.task)).Add("context", context);
  if (model.task == "generate") {
    json.Add("can_think", model.has_think_switch ? "true" : "false")
        .Add("defaults", model.description["defaults"].Dump());
  }
  return json.Add("loaded", workload_.pool.IsLoaded(model) ? "true" : "false").Dump();
}

std::string Service::ModelList(Api api) const {
  const std::vector<ServedModel>& models = workload_.pool.models();
  std::vector<std::string> items;
  std::string last_id;
  for (const ServedModel& model : models) {
    items.push_back(ModelJson(api, model, last_id = model.id));
    for (const std::string& adapter : model.adapters)
      items.push_back(ModelJson(api, model, last_id = model.IdWith(adapter)));
  }
  JsonObject list;
  list.Add("data", JsonArray(items));
  if (api == Api::kOpenAi) return list.Add("object", R"("list")").Dump();
  list.Add("first_id", JsonString(models.front().id)).Add("last_id", JsonString(last_id));
  return list.Add("has_more", "false").Dump();
}

}  // namespace lodger::app::server
