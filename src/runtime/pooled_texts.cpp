#include "runtime/pooled_texts.h"

#include <algorithm>
#include <optional>
#include <string>

#include "base/option_reader.h"
#include "base/utf8.h"
#include "runtime/failure.h"
#include "runtime/model_text.h"
#include "text/unicode/unicode.h"

namespace lodger {
namespace {

std::string LowerCased(std::string_view text) {
  std::string out;
  for (size_t at = 0; at < text.size();) {
    const Utf8Char next = DecodeUtf8(text, at);
    unicode::AppendLower(out, next.code);
    at += next.size;
  }
  return out;
}

// The empty name stands for no prompt.
std::string_view PromptNamed(const TaskSettings& task, std::string_view name) {
  if (name.empty()) return {};
  if (const auto found = task.prompts.find(name); found != task.prompts.end()) return found->second;
  std::string names;
  for (const auto& [known, prompt] : task.prompts) names += Concat(names.empty() ? "" : ", ", Quoted(known));
  if (names.empty()) {
    Fail(ErrorCode::kInvalidArgument,
         "\"prompt_name\" cannot be used: this model's files name no prompts. Put the prompt before each text.");
  }
  Fail(ErrorCode::kInvalidArgument, "\"prompt_name\" must be one of ", names, ", not ", Quoted(name), ".");
}

// How much of a query stays when it and a text together need more than `room`. As in `tokenizers`, the shorter one
// stays whole if it takes at most half. Otherwise each gets half, and the longer one, or else the text, the odd token.
size_t QueryShare(size_t query, size_t text, size_t room) {
  if (query <= text) return std::min(query, room / 2);
  return room - std::min(text, room / 2);
}

const Json& RequiredMember(OptionReader& reader, std::string_view key) {
  const Json* value = reader.Take(key);
  if (value == nullptr) Fail(ErrorCode::kInvalidArgument, "The request needs ", Quoted(key), ".");
  return *value;
}

}  // namespace

class PooledTexts::Reader {
 public:
  Reader(const Setting& setting, PooledTexts& texts) : setting_(setting), texts_(texts) {}

  void Read(const Json& request) {
    OptionReader reader(request, "The request");
    const Json* query = texts_.is_pair_ ? &RequiredMember(reader, "query") : nullptr;
    const std::string_view key = texts_.is_pair_ ? "documents" : "input";
    const Json& input = RequiredMember(reader, key);
    truncate_ = reader.Bool("truncate").value_or(false);
    if (!texts_.is_pair_) texts_.normalize_ = reader.Bool("normalize").value_or(setting_.task.normalize);
    const std::optional<std::string> name = reader.String("prompt_name");
    for (const std::string_view adapter_key : {"lora", "lora_scale"}) reader.Take(adapter_key);
    reader.RefuseOthers();
    std::string_view prompt = PromptNamed(setting_.task, name.value_or(setting_.task.default_prompt));

    if (query != nullptr) {
      texts_.query_ = Encode(prompt, query->AsString("\"query\""));
      for (const Json& text : input.AsArray("\"documents\"")) Add(Encode("", text.AsString(Subject())));
      return;
    }
    if (!input.is_string() && !input.is_array()) {
      Fail(ErrorCode::kInvalidArgument, "\"input\" must be a string or an array, not ", input.kind_name(), ".");
    }
    const bool is_one = input.is_string() || (!input.AsArray("").empty() && input.AsArray("").front().is_number());
    for (const Json& text : is_one ? std::span(&input, 1) : std::span(input.AsArray(""))) {
      if (text.is_array() && name && !prompt.empty()) {
        Fail(ErrorCode::kInvalidArgument, "\"prompt_name\" cannot be used with token ids. Put its ids among them.");
      }
      Add(text.is_array() ? Unframed(text) : Encode(prompt, text.AsString(Subject())));
    }
  }

 private:
  std::string Subject() const { return Concat("The text at index ", texts_.size()); }

  // The prompt is the model's own, so control tokens are read in it, and only there.
  std::vector<int32_t> Encode(std::string_view prompt, std::string_view text) const {
    const bool lower = setting_.task.lower_case;
    std::string whole = lower ? LowerCased(prompt) : std::string(prompt);
    const ByteRange trusted{0, whole.size()};
    whole += lower ? LowerCased(text) : std::string(text);
    if (!truncate_) RefuseFarTooLong(setting_.tokenizer, whole, setting_.context, "A text");
    std::vector<int32_t> ids = setting_.tokenizer.Encode(whole, {&trusted, prompt.empty() ? 0U : 1U});
    RequireKnownTokens(setting_.tokenizer, ids, setting_.vocabulary, "A text");
    return ids;
  }

  // Some callers' ids have the model's frame around them and others' do not. Both get it exactly once.
  std::vector<int32_t> Unframed(const Json& array) const {
    const std::string subject = Subject();
    const std::string each = Concat("Each token id of the text at index ", texts_.size());
    std::vector<int32_t> ids;
    for (const Json& item : array.AsArray("")) {
      const int64_t id = item.AsInteger(each);
      CheckTokenId(id, setting_.vocabulary, subject);
      ids.push_back(static_cast<int32_t>(id));
    }
    const std::vector<int32_t>& before = texts_.framing_.before;
    const std::vector<int32_t>& after = texts_.framing_.after;
    if (ids.size() >= before.size() && std::equal(before.begin(), before.end(), ids.begin())) {
      ids.erase(ids.begin(), ids.begin() + std::ssize(before));
    }
    if (ids.size() >= after.size() && std::equal(after.rbegin(), after.rend(), ids.rbegin())) {
      ids.resize(ids.size() - after.size());
    }
    return ids;
  }

  void Add(const std::vector<int32_t>& ids) {
    if (setting_.progress.cancelled()) Failure::Cancelled().Throw();
    const auto context = static_cast<size_t>(setting_.context);
    const size_t frame = texts_.framing_.size();
    size_t query = texts_.query_.size();
    size_t count = ids.size();
    const size_t total = frame + query + count;
    if (total == 0) {
      Fail(ErrorCode::kInvalidArgument, Subject(), " is empty, and this model has no vector for an empty text.");
    }
    if (total > context) {
      if (!truncate_ || context <= frame) {
        Fail(ErrorCode::kContextFull, Subject(), " has ", Grouped(total), " tokens",
             texts_.is_pair_ ? " with the query" : "", ", but the context holds ", Grouped(context), ". ",
             truncate_ ? "That leaves no room for any text, so raise the context."
                       : "Shorten it, or ask for that with \"truncate\".");
      }
      query = QueryShare(query, count, context - frame);
      count = context - frame - query;
    }
    const std::span<const int32_t> kept = texts_.Kept(ids, count);
    texts_.ids_.insert(texts_.ids_.end(), kept.begin(), kept.end());
    texts_.entries_.push_back({texts_.ids_.size(), static_cast<uint32_t>(query), total > context});
  }

  const Setting& setting_;
  PooledTexts& texts_;
  bool truncate_ = false;
};

PooledTexts::PooledTexts(const Json& request, const Setting& setting)
    : is_pair_(setting.task.task == Task::kRerank), keeps_end_(setting.task.keeps_end) {
  const SpecialTokens& special = setting.tokenizer.special();
  if (!is_pair_) {
    framing_ = special.single;
  } else if (special.pair) {
    framing_ = *special.pair;
  } else {
    Fail(ErrorCode::kUnsupported,
         "This model's tokenizer joins a query and a text in a way that Lodger does not implement (post_processor).");
  }
  RequireKnownTokens(setting.tokenizer, framing_.Apply({}).ids, setting.vocabulary, "The frame of each text");
  Reader(setting, *this).Read(request);
}

std::span<const int32_t> PooledTexts::IdsOf(size_t index) const {
  return std::span(ids_).first(entries_[index].end).subspan(index > 0 ? entries_[index - 1].end : 0);
}

std::span<const int32_t> PooledTexts::Kept(std::span<const int32_t> ids, size_t count) const {
  return keeps_end_ ? ids.last(count) : ids.first(count);
}

size_t PooledTexts::TokenCount(size_t index) const {
  return framing_.size() + entries_[index].query_tokens + IdsOf(index).size();
}

FramedText PooledTexts::Framed(size_t index) const {
  if (!is_pair_) return framing_.Apply(IdsOf(index));
  return framing_.Apply(Kept(query_, entries_[index].query_tokens), IdsOf(index));
}

}  // namespace lodger
