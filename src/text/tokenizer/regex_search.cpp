#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/utf8.h"
#include "text/tokenizer/regex.h"
#include "text/unicode/unicode.h"

namespace lodger::tokenizer {

bool CharacterSet::Contains(char32_t code) const {
  if (code < latin1.size()) return latin1[code];
  const auto holds = [code](const auto& range) { return code >= range.first && code <= range.second; };
  const bool listed = (categories != 0 && (categories >> static_cast<int>(unicode::CategoryOf(code)) & 1) != 0) ||
                      std::any_of(ranges.begin(), ranges.end(), holds);
  return listed != negated;
}

class Regex::Search {
 public:
  Search(const Regex& regex, std::string_view text)
      : regex_(regex),
        text_(text),
        failed_((text.size() + 1) * regex.forks_),
        steps_left_(kFreeSteps + uint64_t{4} * regex.program_.size() * (text.size() + 1)) {}

  // Where the match that starts at `at` ends. It calls itself once for each level of nested groups in the pattern.
  std::optional<uint32_t> Run(int32_t next, uint32_t at) {
    const size_t base = choices_.size();
    while (regex_.program_[next].op != Op::kAccept) {
      if (--steps_left_ == 0) {
        Fail(ErrorCode::kLimit, "The tokenizer's pattern takes too long on this text of ", Grouped(text_.size()),
             " bytes. Shorten its longest run of similar characters.");
      }
      if (!Step(next, at) && !Backtrack(base, next, at)) return std::nullopt;
    }
    choices_.resize(base);
    return at;
  }

 private:
  using Op = Instruction::Op;
  static constexpr uint64_t kFreeSteps = 1 << 24;

  struct Choice {
    uint32_t at;
    int16_t fork;
    bool on_second_branch;
  };

  size_t FailureIndex(const Instruction& fork, uint32_t at) const { return size_t{at} * regex_.forks_ + fork.index; }

  bool Consume(const CharacterSet& set, uint32_t& at) const {
    if (at == text_.size()) return false;
    const auto byte = static_cast<uint8_t>(text_[at]);
    if (byte < 0x80) {
      ++at;
      return set.latin1[byte];
    }
    const Utf8Char character = DecodeUtf8(text_, at);
    at += static_cast<uint32_t>(character.size);
    return set.Contains(character.code);
  }

  bool Step(int32_t& next, uint32_t& at) {
    const int32_t here = next++;
    const Instruction& instruction = regex_.program_[here];
    switch (instruction.op) {
      case Op::kCharacter:
        return Consume(regex_.sets_[instruction.index], at);
      case Op::kFork:
        if (failed_[FailureIndex(instruction, at)]) return false;
        choices_.push_back({at, static_cast<int16_t>(here), false});
        [[fallthrough]];
      case Op::kJump:
        next = here + instruction.first;
        return true;
      case Op::kAhead:
      case Op::kNotAhead:
      case Op::kAtomic: {
        const std::optional<uint32_t> end = Run(next, at);
        if (end && instruction.op == Op::kAtomic) at = *end;
        next = here + instruction.first;
        return end.has_value() != (instruction.op == Op::kNotAhead);
      }
      case Op::kLineStart:
        return at == 0 || (text_[at - 1] == '\n' && at < text_.size());
      case Op::kLineEnd:
        return at == text_.size() || text_[at] == '\n';
      case Op::kTextStart:
        return at == 0;
      case Op::kTextEnd:
        return at == text_.size();
      case Op::kAccept:
        break;
    }
    return false;
  }

  bool Backtrack(size_t base, int32_t& next, uint32_t& at) {
    for (; choices_.size() > base; choices_.pop_back()) {
      Choice& choice = choices_.back();
      const Instruction& fork = regex_.program_[choice.fork];
      if (!choice.on_second_branch) {
        choice.on_second_branch = true;
        next = choice.fork + fork.second;
        at = choice.at;
        return true;
      }
      failed_[FailureIndex(fork, choice.at)] = true;
    }
    return false;
  }

  const Regex& regex_;
  std::string_view text_;
  std::vector<Choice> choices_;
  std::vector<bool> failed_;  // for each position and fork: neither branch leads to the end of the fork's group
  uint64_t steps_left_;
};

void Regex::FindAll(std::string_view text, std::vector<ByteRange>& matches) const {
  Search search(*this, text);
  size_t last_end = SIZE_MAX;
  for (size_t at = 0; at <= text.size();) {
    const std::optional<uint32_t> end = search.Run(0, static_cast<uint32_t>(at));
    // An empty match directly after another match does not count.
    if (end && *end != last_end) {
      matches.push_back({at, *end});
      at = last_end = *end;
    } else {
      at += at < text.size() ? DecodeUtf8(text, at).size : 1;
    }
  }
}

}  // namespace lodger::tokenizer
