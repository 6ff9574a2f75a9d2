#include "text/tokenizer/normalizer.h"

#include <algorithm>

#include "base/utf8.h"

namespace lodger::tokenizer {
namespace {

// Builds a passage from another by replacing ranges of it, from left to right.
class Rewriter {
 public:
  Rewriter(const Passage& source, size_t original_bytes) : source_(source), original_bytes_(original_bytes) {
    result_.at_start = source.at_start;
  }

  void Replace(ByteRange range, std::string_view content) {
    if (range.begin == range.end && content.empty()) return;
    CopyUpTo(range.begin);
    const std::string_view trust = std::string_view(source_.trust).substr(range.begin, range.end - range.begin);
    CheckGrowth(original_bytes_, result_.text.size() + content.size() + (source_.text.size() - range.end));
    result_.text += content;
    result_.trust.append(content.size(), trust.find(kUntrusted) == std::string_view::npos ? kTrusted : kUntrusted);
    copied_ = range.end;
  }

  // Leaves the bytes that the two texts share at either end, and so their trust, alone.
  void ReplaceDifference(ByteRange range, std::string_view content) {
    for (; range.begin < range.end && content.starts_with(source_.text[range.begin]); ++range.begin) {
      if (content.size() > 1 && range.end - range.begin == 1) break;  // new bytes must stem from something
      content.remove_prefix(1);
    }
    for (; range.begin + 1 < range.end && content.ends_with(source_.text[range.end - 1]); --range.end) {
      content.remove_suffix(1);
    }
    Replace(range, content);
  }

  void LoseStart() { result_.at_start = false; }

  Passage Finish() {
    CopyUpTo(source_.text.size());
    return std::move(result_);
  }

 private:
  void CopyUpTo(size_t end) {
    result_.text.append(source_.text, copied_, end - copied_);
    result_.trust.append(source_.trust, copied_, end - copied_);
  }

  const Passage& source_;
  size_t original_bytes_;  // before the first step
  Passage result_;
  size_t copied_ = 0;
};

// ASCII is in every normal form and combines only with what follows, so only runs of other characters, each with the
// character before it, can change.
void ApplyForm(std::string_view text, unicode::Form form, Rewriter& out) {
  const auto is_ascii = [&](size_t at) { return static_cast<uint8_t>(text[at]) < 0x80; };
  for (size_t at = 0; at < text.size(); ++at) {
    if (is_ascii(at)) continue;
    const size_t begin = at == 0 ? 0 : at - 1;
    while (at < text.size() && !is_ascii(at)) ++at;
    out.ReplaceDifference({begin, at}, unicode::Normalize(text.substr(begin, at - begin), form));
  }
}

// What one of the steps that go character by character makes of `code`.
void AppendChanged(std::string& out, Normalizer::Kind kind, char32_t code) {
  using Kind = Normalizer::Kind;
  using unicode::BertClass;
  if (kind == Kind::kLowercase) return unicode::AppendLower(out, code);
  const BertClass found = unicode::BertClassOf(code);
  if (kind == Kind::kCleanText && found == BertClass::kControl) return;
  if (kind == Kind::kDropAccents && found == BertClass::kAccent) return;
  const bool apart = kind == Kind::kSpaceIdeographs && found == BertClass::kIdeograph;
  if (apart) out += ' ';
  AppendUtf8(out, kind == Kind::kCleanText && found == BertClass::kSpace ? U' ' : code);
  if (apart) out += ' ';
}

void ApplyToCharacters(std::string_view text, Normalizer::Kind kind, Rewriter& out) {
  std::string changed;
  for (size_t at = 0; at < text.size();) {
    const Utf8Char character = DecodeUtf8(text, at);
    changed.clear();
    AppendChanged(changed, kind, character.code);
    if (character.valid && changed != text.substr(at, character.size)) {
      if (at == 0 && changed.empty()) out.LoseStart();
      out.Replace({at, at + character.size}, changed);
    }
    at += character.size;
  }
}

void ApplyReplace(std::string_view text, const Normalizer& step, Rewriter& out) {
  std::vector<ByteRange> matches;
  step.pattern.FindAll(text, matches);
  for (const ByteRange match : matches) {
    // In `tokenizers`, a replacement stems from the last character that it replaces.
    if (match.begin == 0 && match.end > (step.content.empty() ? 0 : DecodeUtf8(text, 0).size)) out.LoseStart();
    out.Replace(match, step.content);
  }
}

}  // namespace

void BertNormalizer::AppendSteps(std::vector<Normalizer>& steps) const {
  using Kind = Normalizer::Kind;
  if (clean_text) steps.push_back({.kind = Kind::kCleanText});
  if (space_ideographs) steps.push_back({.kind = Kind::kSpaceIdeographs});
  if (strip_accents) {
    steps.push_back({.kind = Kind::kForm, .form = unicode::Form::kNfd});
    steps.push_back({.kind = Kind::kDropAccents});
  }
  if (lowercase) steps.push_back({.kind = Kind::kLowercase});
}

void Normalize(std::span<const Normalizer> steps, Passage& passage) {
  const size_t original_bytes = passage.text.size();
  for (const Normalizer& step : steps) {
    const std::string_view text = passage.text;
    if (text.empty()) return;
    Rewriter out(passage, original_bytes);
    switch (step.kind) {
      case Normalizer::Kind::kForm:
        ApplyForm(text, step.form, out);
        break;
      case Normalizer::Kind::kLowercase:
      case Normalizer::Kind::kCleanText:
      case Normalizer::Kind::kSpaceIdeographs:
      case Normalizer::Kind::kDropAccents:
        ApplyToCharacters(text, step.kind, out);
        break;
      case Normalizer::Kind::kPrepend:
        out.Replace({0, 0}, step.content);
        break;
      case Normalizer::Kind::kReplace:
        ApplyReplace(text, step, out);
        break;
      case Normalizer::Kind::kStripLeft:
        if (const size_t end = SkipSpace(text, 0); end > 0) {
          out.Replace({0, end}, "");
          out.LoseStart();
        }
        break;
      case Normalizer::Kind::kStripRight:
        out.Replace({TrailingSpace(text), text.size()}, "");
        break;
    }
    passage = out.Finish();
  }
}

}  // namespace lodger::tokenizer
