#include "text/template/lexer.h"

#include <algorithm>

#include "base/utf8.h"
#include "text/template/characters.h"
#include "text/template/numbers.h"
#include "text/template/value.h"

namespace lodger::jinja {
namespace {

// Every line break becomes "\n", and the last line loses its own.
std::string NormalizeLines(std::string_view source) {
  std::string out;
  for (size_t at = 0; at < source.size(); ++at) {
    if (source.substr(at, 2) != "\r\n") out += source[at] == '\r' ? '\n' : source[at];
  }
  if (out.ends_with('\n')) out.pop_back();
  return out;
}

class Lexer {
 public:
  Lexer(std::string_view source, int& line) : source_(source), line_(line) {}

  std::vector<Token> Run() {
    while (at_ < source_.size()) {
      size_t tag = source_.find('{', at_);
      while (tag != kNowhere && !IsAt(tag + 1, "{%#")) tag = source_.find('{', tag + 1);
      if (tag == kNowhere) {
        Emit(TokenKind::kText, source_.size());
        break;
      }
      const char kind = source_[tag + 1];
      const size_t raw = MatchRawTag(tag, "raw");
      LexTextAndOpening(tag);
      if (raw != kNowhere) {
        LexRaw(raw);
      } else if (kind == '#') {
        SkipComment();
      } else {
        LexTag(kind == '%');
      }
    }
    Emit(TokenKind::kEnd, at_);
    return std::move(tokens_);
  }

 private:
  bool IsAt(size_t at, std::string_view any_of) const {
    return at < source_.size() && any_of.find(source_[at]) != kNowhere;
  }
  bool Has(size_t at, std::string_view text) const { return source_.substr(at).starts_with(text); }

  void MoveTo(size_t to) {
    line_ += static_cast<int>(std::count(source_.begin() + at_, source_.begin() + to, '\n'));
    at_ = to;
  }

  void Emit(TokenKind kind, size_t end) {
    if (kind != TokenKind::kText || end > at_) {
      tokens_.push_back({kind, line_, std::string(source_.substr(at_, end - at_))});
    }
    MoveTo(end);
  }

  // Emits the text before the tag at `tag`, less the space that the tag removes, and steps into the tag.
  void LexTextAndOpening(size_t tag) {
    std::string_view text = source_.substr(at_, tag - at_);
    if (IsAt(tag + 2, "-")) {
      text = WithoutTrailingSpace(text);
    } else if (!IsAt(tag + 2, "+") && !IsAt(tag + 1, "{")) {
      const size_t last_line = text.rfind('\n') + 1;
      const bool starts_line = last_line > 0 || at_ == 0 || source_[at_ - 1] == '\n';
      if (starts_line && SkipSpace(text, last_line) == text.size()) text = text.substr(0, last_line);
    }
    Emit(TokenKind::kText, at_ + text.size());
    MoveTo(tag + (IsAt(tag + 2, "+-") ? 3 : 2));
  }

  // If a tag ends at `at` with `closing`, gives where the next text starts.
  size_t MatchClosing(size_t at, std::string_view closing) const {
    const bool trims = closing != "}}";
    if (IsAt(at, "-") && Has(at + 1, closing)) return SkipSpace(source_, at + 3);
    if (trims && IsAt(at, "+") && Has(at + 1, closing)) return at + 3;
    if (!Has(at, closing)) return kNowhere;
    return at + (trims && IsAt(at + 2, "\n") ? 3 : 2);
  }

  size_t MatchRawTag(size_t tag, std::string_view word) const {
    if (!Has(tag, "{%")) return kNowhere;
    size_t at = SkipSpace(source_, tag + (IsAt(tag + 2, "+-") ? 3 : 2));
    if (!Has(at, word)) return kNowhere;
    at = SkipSpace(source_, at + word.size());
    return word == "raw" && Has(at, "%}") ? at + 2 : MatchClosing(at, "%}");
  }

  void LexRaw(size_t begin) {
    MoveTo(begin);
    for (size_t tag = source_.find("{%", at_); tag != kNowhere; tag = source_.find("{%", tag + 2)) {
      const size_t end = MatchRawTag(tag, "endraw");
      if (end == kNowhere) continue;
      LexTextAndOpening(tag);
      return MoveTo(end);
    }
    Raise("this raw block has no endraw.");
  }

  void SkipComment() {
    const size_t end = source_.find("#}", at_);
    if (end == kNowhere) Raise("this comment is never closed.");
    MoveTo(MatchClosing(end > at_ && IsAt(end - 1, "+-") ? end - 1 : end, "#}"));
  }

  void LexTag(bool statement) {
    Emit(statement ? TokenKind::kBeginStatement : TokenKind::kBeginOutput, at_);
    const int first_line = line_;
    int open_brackets = 0;
    while (true) {
      MoveTo(SkipSpace(source_, at_));
      if (at_ == source_.size()) break;
      const size_t end = open_brackets == 0 ? MatchClosing(at_, statement ? "%}" : "}}") : kNowhere;
      if (end != kNowhere) return Emit(TokenKind::kEndTag, end);
      if (IsAt(at_, "([{")) ++open_brackets;
      if (IsAt(at_, ")]}") && --open_brackets < 0) Raise(Quoted(source_.substr(at_, 1)), " closes nothing.");
      LexToken();
    }
    line_ = first_line;
    Raise("this tag is never closed.");
  }

  void LexToken() {
    if (IsAsciiDigit(source_[at_])) return LexNumber();
    if (IsAt(at_, "'\"")) return LexString();
    size_t end = at_;
    while (end < source_.size()) {
      const Utf8Char next = DecodeUtf8(source_, end);
      if (next.code != '_' && !IsLetter(next.code) && !IsDecimal(next.code)) break;
      end += next.size;
    }
    if (end > at_) return Emit(TokenKind::kName, end);
    if ((IsAt(at_, "=!<>") && IsAt(at_ + 1, "=")) || Has(at_, "//") || Has(at_, "**")) {
      return Emit(TokenKind::kOperator, at_ + 2);
    }
    if (IsAt(at_, "+-/*%~[](){}<>=.:|,")) return Emit(TokenKind::kOperator, at_ + 1);
    Raise("the character ", Quoted(source_.substr(at_, NextCharacter(source_, at_) - at_)),
          " has no meaning in a tag.");
  }

  void LexNumber() {
    constexpr std::string_view kDigits = "0123456789";
    const auto skip = [&](size_t at, std::string_view digits) {
      while (IsAt(at, digits) || (IsAt(at, "_") && IsAt(at + 1, digits))) ++at;
      return at;
    };
    if (IsAt(at_, "0") && IsAt(at_ + 1, "bBoOxX")) {
      return Emit(TokenKind::kInteger, skip(at_ + 2, "0123456789abcdefABCDEF"));
    }
    const size_t whole_end = skip(at_, kDigits);
    size_t end = whole_end;
    if (source_[at_ - 1] != '.') {  // in "a.0.1", both numbers are indexes
      if (IsAt(end, ".") && IsAt(end + 1, kDigits)) end = skip(end + 1, kDigits);
      const size_t exponent = end + (IsAt(end + 1, "+-") ? 2 : 1);
      if (IsAt(end, "eE") && IsAt(exponent, kDigits)) end = skip(exponent, kDigits);
    }
    Emit(end == whole_end ? TokenKind::kInteger : TokenKind::kReal, end);
  }

  void LexString() {
    std::string text;
    size_t at = at_ + 1;
    while (at + 1 < source_.size() && source_[at] != source_[at_]) {
      if (source_[at] == '\\') {
        at = ReadEscape(at + 1, text);
      } else {
        text += source_[at++];
      }
    }
    if (!IsAt(at, source_.substr(at_, 1))) Raise("this string is never closed.");
    tokens_.push_back({TokenKind::kString, line_, std::move(text)});
    MoveTo(at + 1);
  }

  // `at` follows the backslash. Gives the offset after the escape.
  size_t ReadEscape(size_t at, std::string& out) const {
    constexpr std::string_view kLetters = "\\'\"abfnrtv";
    constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
    const Utf8Char next = DecodeUtf8(source_, at);
    if (next.code == 'N') Unsupported("the escape \\N");
    if (IsAt(at, "01234567")) {
      char32_t code = 0;
      for (int i = 0; i < 3 && IsAt(at, "01234567"); ++i) code = code * 8 + (source_[at++] - '0');
      AppendUtf8(out, code);
      return at;
    }
    if (const size_t form = std::string_view("xuU").find(source_[at]); form != kNowhere) {
      const std::string_view escape = source_.substr(at - 1, 2 + (size_t{2} << form));
      const bool complete =
          escape.size() == 2 + (size_t{2} << form) && escape.find_first_not_of("0123456789abcdefABCDEF", 2) == kNowhere;
      const int64_t code = complete ? ParseInteger(escape.substr(2), 16).value_or(-1) : -1;
      if (code < 0 || code > 0x10ffff) Raise("the escape ", Quoted(escape), " names no character.");
      if (code >= 0xd800 && code < 0xe000) Unsupported("the surrogate ", Quoted(escape));
      AppendUtf8(out, static_cast<char32_t>(code));
      return at - 1 + escape.size();
    }
    if (IsAt(at, kLetters)) {
      out += kMeanings[kLetters.find(source_[at])];
    } else if (next.code >= 0x80) {
      // Jinja2 escapes such a character before it reads escapes, so the two backslashes make one.
      const int form = (next.code >= 0x100 ? 1 : 0) + (next.code >= 0x10000 ? 1 : 0);
      out += Concat('\\', "xuU"[form], SpellDigits(next.code, 16, size_t{2} << form));
    } else if (next.code != '\n') {
      out += source_.substr(at - 1, 2);
    }
    return at + next.size;
  }

  std::string_view source_;
  int& line_;
  size_t at_ = 0;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> Lex(std::string_view source, int& line) {
  const std::string normalized = NormalizeLines(source);
  line = 1;
  return Lexer(normalized, line).Run();
}

}  // namespace lodger::jinja
