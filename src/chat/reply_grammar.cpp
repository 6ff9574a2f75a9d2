#include "chat/reply_grammar.h"

#include <algorithm>
#include <map>

#include "text/grammar/builder.h"

namespace lodger {
namespace {

using grammar::Rule;

class ReplyGrammar {
 public:
  ReplyGrammar(const ReplyPlan& plan, const ReplyOptions& options, std::shared_ptr<const grammar::TokenTrie> trie)
      : plan_(plan), options_(options), b_(std::move(trie)) {}

  std::shared_ptr<const grammar::Grammar> Build() && {
    const Rule answer = Answer();
    // The reader drops white space before the answer. If a pattern could want some too, it has to be all there.
    const bool exact = options_.constraint && !options_.constraint->is_json();
    const auto spaces = [&](std::string_view space, uint32_t count) {
      return b_.Repeat(b_.Literal(space), exact ? count : 0, count);
    };
    const ReasoningFormat& format = plan_.reasoning_format;
    const uint32_t first_space = plan_.strip_space ? 1 : 0;
    std::vector<Rule> starts;
    if (plan_.reasoning != ReplyPlan::Reasoning::kOpen) starts.push_back(spaces(" ", first_space));
    if (plan_.reasoning != ReplyPlan::Reasoning::kNever) {
      const Rule open = b_.Sequence({b_.Repeat(b_.Literal(" "), 0, first_space), Part(format.open)});
      const Rule through_close =
          IsToken(format.close) ? b_.Sequence({b_.Text(), Part(format.close)}) : b_.TextThrough(format.close);
      const Rule rest = b_.Sequence({through_close, spaces("\n", format.gap)});
      starts.push_back(plan_.reasoning == ReplyPlan::Reasoning::kOpen ? rest : b_.Sequence({open, rest}));
    }
    const Rule root = b_.Sequence({b_.Choice(std::move(starts)), answer});
    return std::move(b_).Build(root);
  }

 private:
  bool IsToken(std::string_view marker) const { return plan_.markers.IdOf(marker).has_value(); }

  Rule Part(std::string_view part) {
    std::vector<Rule> pieces;
    const auto add_text = [&](std::string_view text) {
      for (size_t at = 0; (at = text.find(CallFormat::kAnyAlphanumeric)) != std::string_view::npos;) {
        pieces.push_back(b_.Literal(text.substr(0, at)));
        pieces.push_back(b_.Regex("[0-9A-Za-z]"));
        text.remove_prefix(at + 1);
      }
      pieces.push_back(b_.Literal(text));
    };
    plan_.markers.Split(part, add_text, [&](int32_t id) { pieces.push_back(b_.Token(id)); });
    return b_.Sequence(std::move(pieces));
  }

  Rule AnyOf(const Spellings& spellings) {
    std::vector<Rule> choices;
    for (const std::string_view spelling : spellings) choices.push_back(Part(spelling));
    return b_.Choice(std::move(choices));
  }

  Rule Answer() {
    if (options_.constraint) {
      const Rule document = Document(*options_.constraint);  // which is checked even if a call is required
      if (plan_.tools.empty()) return document;
      if (plan_.answer == ReplyPlan::Answer::kDocument) return b_.Choice({Calls(), document});
    }
    if (plan_.answer == ReplyPlan::Answer::kNone) return Calls();
    const Rule text = FreeText();
    if (plan_.tools.empty()) return text;
    return plan_.format->only_at_start ? b_.Choice({Calls(), text}) : b_.Sequence({text, b_.Optional(Calls())});
  }

  Rule Document(const ConstraintSource& source) {
    using Kind = ConstraintSource::Kind;
    if (source.kind == Kind::kRegex) return b_.Regex(source.value->AsString(""));
    if (source.kind == Kind::kGbnf) return b_.Gbnf(source.value->AsString(""));
    if (source.kind == Kind::kSchema) return b_.Value(grammar::Schema(*source.value, source.path));
    return b_.Value(grammar::Schema(Json(true), source.path).OnlyObjects());
  }

  // Text in which the reader finds neither a call nor the start of reasoning.
  Rule FreeText() {
    std::vector<std::string> banned;
    for (const std::string_view trigger : plan_.format->triggers) {
      if (!IsToken(trigger)) banned.emplace_back(trigger);
    }
    const std::string_view open = plan_.reasoning_format.open;
    if (plan_.reasoning == ReplyPlan::Reasoning::kMay && !IsToken(open)) banned.emplace_back(open);
    if (!plan_.format->only_at_start) return b_.Text(banned);

    std::vector<std::string> starts = banned;  // also after what the reader drops
    for (const std::string& text : banned) {
      if (plan_.strip_space) starts.push_back(" " + text);
      if (plan_.reasoning == ReplyPlan::Reasoning::kNever) continue;
      for (uint32_t gap = 1; gap <= plan_.reasoning_format.gap; ++gap) starts.push_back(std::string(gap, '\n') + text);
    }
    return TextNotStarting(starts, b_.Text());
  }

  // `starts` are ASCII, and none is empty.
  Rule TextNotStarting(const std::vector<std::string>& starts, Rule any_text) {
    constexpr std::string_view kHex = "0123456789abcdef";
    std::map<char, std::vector<std::string>> rests;
    for (const std::string& start : starts) rests[start.front()].push_back(start.substr(1));
    std::vector<Rule> choices = {b_.Literal("")};
    std::string firsts;
    for (const auto& [first, rest] : rests) {
      firsts += Concat("\\x", kHex[first >> 4], kHex[first & 15]);
      if (std::ranges::count(rest, "") > 0) continue;
      choices.push_back(b_.Sequence({b_.Literal({&first, 1}), TextNotStarting(rest, any_text)}));
    }
    choices.push_back(b_.Sequence({b_.Regex(Concat("[^", firsts, "]")), any_text}));
    return b_.Choice(std::move(choices));
  }

  Rule Calls() {
    const CallFormat& format = *plan_.format;
    const Rule after_name = Part(format.after_name);
    std::vector<Rule> tools;
    tools.reserve(plan_.tools.size());
    for (const CallableTool& tool : plan_.tools) {
      tools.push_back(b_.Sequence({b_.Literal(tool.name), after_name, Arguments(tool)}));
    }
    const Rule call = b_.Sequence({b_.Choice(std::move(tools)), AnyOf(format.after_arguments)});
    const uint32_t more = options_.parallel && !format.between.empty() ? grammar::kUnbounded : 0;
    return b_.Sequence({AnyOf(format.opening), call, b_.Repeat(b_.Sequence({Part(format.between), call}), 0, more),
                        Part(format.closing)});
  }

  Rule Arguments(const CallableTool& tool) {
    switch (plan_.format->arguments) {
      case ArgumentStyle::kJson:
        return b_.Value(tool.schema);
      case ArgumentStyle::kTags:
        return Tags(tool);
      case ArgumentStyle::kKeywords:
        return Keywords(tool);
      case ArgumentStyle::kGemma:
        break;
    }
    if (!IsToken(kGemmaQuote)) {
      Fail(ErrorCode::kUnsupported, "The chat template writes calls as Gemma 4 does, but the vocabulary lacks the ",
           "control token ", kGemmaQuote, " that they need. Use the model's own template.");
    }
    return b_.Value(tool.schema, {.either_words = true,
                                  .bare_keys = true,
                                  .quote_token = plan_.markers.IdOf(kGemmaQuote),
                                  .spaces = false,
                                  .sorted_keys = true});
  }

  Rule Tags(const CallableTool& tool) {
    std::vector<Rule> tags;
    for (const auto& [name, required, schema] : tool.properties) {
      const Rule tag = b_.Sequence({b_.Literal(Concat(kTagOpen, name, kTagKeyEnd)),
                                    b_.RawValue(schema, kTagClose, {.either_words = true}), b_.Literal("\n")});
      tags.push_back(required ? tag : b_.Optional(tag));
    }
    return b_.Sequence(std::move(tags));
  }

  // Going backwards, `list` is the properties from here on, and `rest` the same after an earlier one.
  Rule Keywords(const CallableTool& tool) {
    Rule list = b_.Literal("");
    Rule rest = list;
    for (auto property = tool.properties.rbegin(); property != tool.properties.rend(); ++property) {
      const Rule value = b_.Value(property->schema, {.either_words = true, .single_quotes = true});
      const Rule item = b_.Sequence({b_.Literal(property->name + "="), value});
      const Rule as_first = b_.Sequence({item, rest});
      const Rule as_later = b_.Sequence({b_.Literal(", "), item});
      list = property->required ? as_first : b_.Choice({as_first, list});
      rest = b_.Sequence({property->required ? as_later : b_.Optional(as_later), rest});
    }
    return b_.Sequence({b_.Literal("("), list, b_.Literal(")")});
  }

  const ReplyPlan& plan_;
  const ReplyOptions& options_;
  grammar::Builder b_;
};

}  // namespace

std::shared_ptr<const grammar::Grammar> BuildReplyGrammar(const ReplyPlan& plan, const ReplyOptions& options,
                                                          std::shared_ptr<const grammar::TokenTrie> trie) {
  return ReplyGrammar(plan, options, std::move(trie)).Build();
}

}  // namespace lodger
