// POST /v1/embeddings and /v1/rerank.
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "common/ranking.h"
#include "common/text.h"
#include "server/orders.h"
#include "server/routes.h"

namespace lodger::app::server {
namespace {

constexpr size_t kMostTexts = 2048;
constexpr int32_t kWaitMs = 20;

struct Rows {
  std::vector<float> values;
  size_t width = 0;
  JsonObject response;  // the members that both routes have
};

Rows RowsOf(Call& call, const Stream& stream) {
  Stream::Update update;
  while (!update.finished) {
    call.Check();
    update = stream.Next(kWaitMs);
  }
  const Json last = Json::Parse(update.event.value(), "An event");
  call.Count(Metric::kPromptTokens, last["prompt_tokens"].Number());
  const std::string tokens = last["prompt_tokens"].Dump();
  JsonObject response;
  response.Add("object", R"("list")").Add("model", JsonString(call.served().id));
  response.Add("usage", JsonObject().Add("prompt_tokens", tokens).Add("total_tokens", tokens).Dump());
  if (!last["truncated"].Items().empty()) response.Add("truncated", last["truncated"].Dump());
  return {stream.Values(), last["dimensions"].Count(), response};
}

void CheckCount(const char* key, size_t count) {
  if (count == 0) Refuse(key, "is empty. Give at least one text.");
  if (count <= kMostTexts) return;
  Refuse(key, "has " + Grouped(count) + " texts; the limit is " + Grouped(kMostTexts) + ". Send several requests.");
}

std::string FloatsJson(std::span<const float> values) {
  std::string text;
  std::array<char, 32> digits{};
  for (const float value : values) {
    text.append(text.empty() ? "" : ",").append(digits.data(), std::to_chars(digits.data(), &digits.back(), value).ptr);
  }
  return "[" + text + "]";
}

std::string Base64Json(std::span<const std::byte> bytes) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text = "\"";
  for (size_t at = 0; at < bytes.size(); at += 3) {
    const size_t size = std::min<size_t>(3, bytes.size() - at);
    uint32_t bits = 0;
    for (size_t i = 0; i < size; ++i) bits |= std::to_integer<uint32_t>(bytes[at + i]) << (16 - 8 * i);
    for (size_t i = 0; i < 4; ++i) text += i <= size ? kDigits[bits >> (18 - 6 * i) & 63] : '=';
  }
  return text + "\"";
}

void ScaleToUnitLength(std::span<float> vector) {
  double squares = 0;
  for (const double value : vector) squares += value * value;
  if (squares == 0) return;
  for (float& value : vector) value = static_cast<float>(value / std::sqrt(squares));
}

}  // namespace

Response Embeddings(const std::shared_ptr<Call>& call, Fields& body) {
  const Json& description = call->Choose(body.String("model"), "embed").description;
  const Json input = body.Required("input");
  if (const std::vector<Json> items = input.Items(); input.is_array()) {
    CheckCount("input", items.empty() || items[0].is_string() || items[0].is_array() ? items.size() : 1);
  }
  const auto width = static_cast<int64_t>(description["dimensions"].Count());
  const auto kept = static_cast<size_t>(body.Integer("dimensions", 1, width).value_or(width));
  const bool normalize = body.Bool("normalize").value_or(description["normalize"].Flag());
  const bool base64 = body.Choice("encoding_format", {"float", "base64"}, "float") == "base64";
  JsonObject request;
  body.Forward({"input", "normalize", "truncate", "prompt_name"}, request);
  ReadAdapter(body, call->served(), request);
  body.Ignore({"user", "metadata"});
  body.RefuseOthers();

  Rows rows = RowsOf(*call, call->model().Embed(request.Dump()));
  if (rows.width != static_cast<size_t>(width)) {
    throw ApiError(503, "The model " + Quoted(call->served().id) + " has been replaced by one of another size. " +
                            "Start the server again.");
  }
  std::vector<std::string> data;
  for (size_t at = 0; at < rows.values.size(); at += rows.width) {
    const std::span<float> vector = std::span(rows.values).subspan(at, kept);
    if (normalize && kept < rows.width) ScaleToUnitLength(vector);
    JsonObject item;
    item.Add("object", R"("embedding")").Add("index", std::to_string(data.size()));
    data.push_back(item.Add("embedding", base64 ? Base64Json(std::as_bytes(vector)) : FloatsJson(vector)).Dump());
  }
  return {.body = rows.response.Add("data", JsonArray(data)).Dump()};
}

Response Rerank(const std::shared_ptr<Call>& call, Fields& body) {
  call->Choose(body.String("model"), "rerank");
  const Json documents = body.Required("documents");
  if (!documents.is_array()) Refuse("documents", "must be an array.");
  CheckCount("documents", documents.Items().size());
  std::vector<std::string> texts;
  for (const Json& document : documents.Items()) {
    const Json text = document.is_object() ? document["text"] : document;
    if (!text.is_string()) {
      Refuse("documents[" + std::to_string(texts.size()) + "]", R"(must be a string, or an object with a "text".)");
    }
    texts.push_back(text.Dump());
  }
  const auto top = static_cast<size_t>(body.Integer("top_n", 1, INT32_MAX).value_or(INT32_MAX));
  const bool with_texts = body.Bool("return_documents").value_or(false);
  JsonObject request;
  request.Add("query", JsonString(body.RequiredString("query"))).Add("documents", JsonArray(texts));
  body.Forward({"truncate", "prompt_name"}, request);
  ReadAdapter(body, call->served(), request);
  body.Ignore({"user", "metadata"});
  body.RefuseOthers();

  Rows rows = RowsOf(*call, call->model().Rerank(request.Dump()));
  std::vector<size_t> ranking = BestFirst(rows.values);
  ranking.resize(std::min(top, ranking.size()));
  std::vector<std::string> results;
  for (const size_t index : ranking) {
    JsonObject result;
    result.Add("index", std::to_string(index)).Add("relevance_score", JsonNumber(rows.values[index]));
    if (with_texts) result.Add("document", JsonObject().Add("text", texts[index]).Dump());
    results.push_back(result.Dump());
  }
  return {.body = rows.response.Add("results", JsonArray(results)).Dump()};
}

}  // namespace lodger::app::server
