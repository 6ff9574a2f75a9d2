// A request to the server, from its guards to the last byte of its response, with no socket. The part "head.json" has
// its method, path and headers, "request.json" is its body, and "models.json" has the outlines of what is served.
#include <map>

#include "common/output.h"
#include "fuzz/files.h"
#include "fuzz/target.h"
#include "server/service.h"

// In place of the terminal and of cpp-httplib.
void lodger::app::Note(std::string_view /*message*/) {}
std::string lodger::app::server::AsHeaderArrives(const std::string& text) { return text; }

namespace lodger::fuzz {
namespace {

namespace server = app::server;

constexpr const char* kKey = "sesame";

std::vector<server::ServedModel> ServedModels(const Json& outlines, const Folder& folder) {
  const auto write = [&](const std::string& name) {
    return folder.Write(name + ".gguf", GgufOfOutline(*outlines.Find(name)));
  };
  std::vector<server::ServedModel> models;
  for (const std::string name : {"chat", "embed", "rerank"}) {
    Json options = SmallLoad();
    if (name == "chat") options.Set("lora", write("style"));
    models.push_back({.id = name, .path = write(name), .options = options.Dump()});
    models.back().Describe();
  }
  return models;
}

// It serves many inputs.
struct Site {
  explicit Site(std::string_view outlines)
      : pool(ServedModels(Json::Parse(outlines, "The models"), folder), std::nullopt, metrics) {}

  Folder folder;
  server::Metrics metrics;
  server::ModelPool pool;
  server::Workload workload{pool, metrics, /*max_requests=*/1, /*timeout=*/std::chrono::hours(24)};
  server::Service service{server::Guards({"chat.example"}, {"http://page.example"}, kKey), workload};
};

std::optional<std::string> TextAt(const Json* object, std::string_view key) {
  const Json* value = object != nullptr ? object->Find(key) : nullptr;
  return value != nullptr && value->is_string() ? std::optional(value->AsString(key)) : std::nullopt;
}

class BundledExchange final : public server::Exchange {
 public:
  explicit BundledExchange(const Bundle& input) : head_(input.Parsed("head.json")), body_(input.Text("request.json")) {}

  const std::string& method() const override { return method_; }
  const std::string& path() const override { return path_; }
  std::optional<std::string> Header(const char* name) const override { return TextAt(head_.Find("headers"), name); }
  std::string ReadBody() override { return body_; }
  void CountAsBody(size_t /*bytes*/) override {}
  bool ClientLeft() const override { return false; }

 private:
  Json head_;
  std::string body_;
  std::string method_ = TextAt(&head_, "method").value_or("POST");
  std::string path_ = TextAt(&head_, "path").value_or("/");
};

Json RequireObject(std::string_view text) {
  const std::optional<Json> value = ContainerIn(text);
  Require(value && value->is_object(), Concat("a JSON object, not ", text));
  return *value;
}

void RequireEvents(std::string_view stream) {
  Require(stream.ends_with("\n\n"), "a stream ends with a whole event");
  for (size_t end = 0; !stream.empty(); stream.remove_prefix(end + 1)) {
    const std::string_view line = stream.substr(0, end = stream.find_first_of("\r\n"));
    if (line.empty() || line.starts_with("event: ") || line == "data: [DONE]") continue;
    Require(line.starts_with("data: "), Concat("a line of an event, not ", line));
    const std::optional<std::string> error = TextAt(RequireObject(line.substr(6)).Find("error"), "type");
    Require(!error || error == "invalid_request_error", Concat("no fault of the server's, as in ", line));
  }
}

bool MayBeAnswered(const server::Exchange& exchange) {
  const std::string keys = exchange.Header("Authorization").value_or("") + exchange.Header("X-Api-Key").value_or("");
  const bool is_open =
      exchange.method() != "POST" && exchange.path() != "/metrics" && !exchange.path().starts_with("/v1");
  return is_open || exchange.method() == "OPTIONS" || keys.find(kKey) != std::string::npos;
}

}  // namespace

void UseServer(const Bundle& input) {
  static std::map<std::string, Site> sites;
  const std::string outlines = input.Text("models.json");
  const Site& site = sites.try_emplace(outlines, outlines).first->second;

  BundledExchange exchange(input);
  server::Response response = site.service.Answer(exchange);
  if (response.stream) {
    std::exchange(response.stream, nullptr)([&](std::string_view bytes) {
      response.body += bytes;
      return true;
    });
    RequireEvents(response.body);
  } else if (response.content_type == "application/json" && response.status != 204) {
    RequireObject(response.body);
  }
  Require(response.status < 500, "no fault of the server's, as in " + response.body);
  Require(site.workload.active == 0, "a request gives up its place");
  if (response.status >= 400) Fail(ErrorCode::kInvalidArgument, response.body);
  Require(MayBeAnswered(exchange), "only a caller with the key is answered");
}

}  // namespace lodger::fuzz
