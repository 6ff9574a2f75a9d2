// Fills a Json from nlohmann's SAX parser. This is the only file of the library that includes that header.
#define JSON_NO_IO
#include <algorithm>
#include <bit>
#include <functional>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/json_size.h"
#include "base/utf8.h"

namespace lodger {
namespace {

// False only if all the keys differ, as they nearly always do. Keys that crowd the table make it give up.
bool MayRepeatKeys(const Json::Object& members) {
  if (members.size() < 2) return false;
  std::vector<size_t> table(std::bit_ceil(2 * members.size()));
  const size_t mask = table.size() - 1;
  size_t probes_left = 8 * members.size();
  for (const Json::Member& member : members) {
    const size_t hash = std::max<size_t>(std::hash<std::string>()(member.first), 1);  // 0 is an empty slot
    size_t slot = hash & mask;
    for (; table[slot] != 0; slot = (slot + 1) & mask) {
      if (table[slot] == hash || probes_left-- == 0) return true;
    }
    table[slot] = hash;
  }
  return false;
}

// Sorting hashes keeps an object of a million keys cheap, where a search at each insertion would not.
void MergeRepeatedKeys(Json::Object& members) {
  if (!MayRepeatKeys(members)) return;
  std::vector<std::pair<size_t, size_t>> order;  // the key's hash, and the member's place
  order.reserve(members.size());
  for (const Json::Member& member : members) order.emplace_back(std::hash<std::string>()(member.first), order.size());
  std::sort(order.begin(), order.end(), [&](const auto& a, const auto& b) {
    if (a.first != b.first) return a.first < b.first;
    return std::tie(members[a.second].first, a.second) < std::tie(members[b.second].first, b.second);
  });
  std::vector<bool> repeated(members.size());
  for (size_t first = 0, i = 1; i < order.size(); ++i) {
    Json::Member& kept = members[order[first].second];
    if (order[i].first == order[first].first && members[order[i].second].first == kept.first) {
      kept.second = std::move(members[order[i].second].second);
      repeated[order[i].second] = true;
    } else {
      first = i;
    }
  }
  size_t count = 0;
  for (size_t i = 0; i < members.size(); ++i) {
    if (repeated[i]) continue;
    if (count != i) members[count] = std::move(members[i]);
    ++count;
  }
  members.resize(count);
}

class TreeBuilder final : public nlohmann::json::json_sax_t {
 public:
  TreeBuilder(std::string_view source, ErrorCode code) : source_(source), code_(code) {}

  Json TakeRoot() { return std::move(root_); }

  bool null() override { return Add(nullptr); }
  bool boolean(bool value) override { return Add(value); }
  bool number_integer(int64_t value) override { return Add(value); }
  bool number_unsigned(uint64_t value) override {
    return value <= INT64_MAX ? Add(value) : number_float(static_cast<double>(value), std::to_string(value));
  }
  bool number_float(double value, const std::string& text) override {
    const bool whole = text.find_first_not_of("-0123456789") == std::string::npos;
    return whole ? Add(Json(Json::BigInteger{text, value})) : Add(value);
  }
  bool string(std::string& value) override { return Add(value); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return Open(true); }
  bool start_array(size_t /*size*/) override { return Open(false); }
  bool end_object() override { return Close(); }
  bool end_array() override { return Close(); }

  bool key(std::string& name) override {
    open_.back().members.emplace_back(name, nullptr);
    return true;
  }

  bool parse_error(size_t /*offset*/, const std::string& /*token*/, const nlohmann::json::exception& error) override {
    // The parser's words are "[id] parse error at line L, column C: reason; last read: '...'", and the last part
    // can be as long as the input.
    std::string_view reason = error.what();
    reason = reason.substr(reason.find("] ") + 2);
    reason = reason.substr(0, std::min<size_t>(reason.find("; last read"), 200));
    Fail(code_, source_, " is not valid JSON: ", RepairUtf8(reason), ".");
  }

 private:
  struct Container {
    bool is_object;
    Json::Array items;
    Json::Object members;
  };

  bool Add(Json value) {
    if (open_.empty()) {
      root_ = std::move(value);
    } else if (open_.back().is_object) {
      open_.back().members.back().second = std::move(value);
    } else {
      open_.back().items.push_back(std::move(value));
    }
    return true;
  }

  bool Open(bool is_object) {
    if (open_.size() == Json::kMaxDepth) {
      Fail(ErrorCode::kLimit, source_, " is nested more than ", Json::kMaxDepth, " levels deep.");
    }
    open_.push_back({is_object, {}, {}});
    return true;
  }

  bool Close() {
    Container done = std::move(open_.back());
    open_.pop_back();
    MergeRepeatedKeys(done.members);
    return done.is_object ? Add(std::move(done.members)) : Add(std::move(done.items));
  }

  std::string_view source_;
  ErrorCode code_;
  std::vector<Container> open_;
  Json root_;
};

}  // namespace

Json Json::Parse(std::string_view text, std::string_view source, ErrorCode code) {
  // The parser takes a NUL for the end of the input, which would drop whatever follows it.
  if (const size_t nul = text.find('\0'); nul != std::string_view::npos) {
    Fail(code, source, " is not valid JSON: it holds a NUL at byte ", Grouped(nul), ".");
  }
  constexpr size_t kMaxValues = size_t{1} << 24;
  if (HasMoreJsonValuesThan(kMaxValues, text)) {
    Fail(ErrorCode::kLimit, source, " has more than ", Grouped(kMaxValues), " values.");
  }
  TreeBuilder builder(source, code);
  nlohmann::json::sax_parse(text.begin(), text.end(), &builder);
  return builder.TakeRoot();
}

}  // namespace lodger
