#include "cli/keys.h"

#include <array>
#include <string_view>
#include <utility>

#include "common/text.h"
#include "os/process.h"

namespace lodger::app {
namespace {

// The bytes of one key come together; after this long, Escape was a key by itself.
constexpr int kSequenceMs = 100;

using Binding = std::pair<std::string_view, Action>;

constexpr auto kBindings = std::to_array<Binding>({
    {"\r", Action::kEnter},
    {"\n", Action::kEnter},
    {"\x7f", Action::kBackspace},
    {"^A", Action::kHome},
    {"^B", Action::kLeft},
    {"^C", Action::kInterrupt},
    {"^D", Action::kDeleteOrLeave},
    {"^E", Action::kEnd},
    {"^F", Action::kRight},
    {"^H", Action::kBackspace},
    {"^K", Action::kCutToEnd},
    {"^L", Action::kClearScreen},
    {"^N", Action::kDown},
    {"^P", Action::kUp},
    {"^T", Action::kSwap},
    {"^U", Action::kCutToHome},
    {"^W", Action::kCutWordLeft},
    {"^Y", Action::kPutBack},
    {"^Z", Action::kSuspend},
    {"Alt-b", Action::kWordLeft},
    {"Alt-f", Action::kWordRight},
    {"Alt-d", Action::kCutWordRight},
    {"Alt-\x7f", Action::kCutWordLeft},
    {"[A", Action::kUp},
    {"[B", Action::kDown},
    {"[C", Action::kRight},
    {"[D", Action::kLeft},
    {"[H", Action::kHome},
    {"[1~", Action::kHome},
    {"[7~", Action::kHome},
    {"[F", Action::kEnd},
    {"[4~", Action::kEnd},
    {"[8~", Action::kEnd},
    {"[3~", Action::kDelete},
    {"[3;5~", Action::kCutWordRight},
    {"[1;5C", Action::kWordRight},
    {"[1;3C", Action::kWordRight},
    {"[1;5D", Action::kWordLeft},
    {"[1;3D", Action::kWordLeft},
});

Key KeyNamed(std::string_view name) {
  for (const auto& [bound, action] : kBindings) {
    if (bound == name) return {action};
  }
  return {Action::kNone};
}

// A terminal in another encoding shows U+FFFD where its bytes make no sense, so the user sees it at once.
Key Insertion(std::string_view bytes) {
  Key key = {Action::kInsert};
  for (size_t at = 0; at < bytes.size();) {
    const Character c = CharacterAt(bytes, at);
    key.text += c.valid ? bytes.substr(at, c.size) : "\xef\xbf\xbd";
    at += c.size;
  }
  return key;
}

}  // namespace

bool KeyReader::pending() const { return at_ < bytes_.size(); }

std::optional<char> KeyReader::NextByte(int timeout_ms) {
  if (!pending()) {
    bytes_.clear();
    at_ = 0;
    if (ended_ || (timeout_ms >= 0 && !os::WaitForInput(timeout_ms))) return std::nullopt;
    ended_ = !os::ReadInput(bytes_);
    if (ended_) return std::nullopt;
  }
  return bytes_[at_++];
}

Key KeyReader::Next() {
  if (!pending() && !ended_ && !os::WaitForInput(-1)) {
    if (!os::InterruptPending()) return {Action::kNone};
    os::ClearInterrupt();
    return {Action::kInterrupt};  // Windows's Ctrl-Break never comes as a key
  }
  const std::optional<char> first = NextByte(-1);
  if (!first) return {Action::kEndOfInput};
  const auto byte = static_cast<uint8_t>(*first);
  std::string bytes(1, *first);
  if (byte == 0x1b) return AfterEscape();
  if (byte == '\r' || byte == '\n' || byte == 0x7f) return KeyNamed(bytes);
  if (byte < 0x20 && byte != '\t') return KeyNamed(std::string{'^', static_cast<char>('@' + byte)});
  while (byte >= 0xc0 && bytes.size() < 4 && !CharacterAt(bytes, 0).valid) {
    const std::optional<char> next = NextByte(kSequenceMs);
    if (!next) break;
    if ((*next & 0xc0) != 0x80) {
      --at_;
      break;
    }
    bytes += *next;
  }
  return Insertion(bytes);
}

Key KeyReader::AfterEscape() {
  const std::optional<char> byte = NextByte(kSequenceMs);
  if (!byte) return {Action::kNone};
  if (*byte == '\r' || *byte == '\n') return Insertion("\n");
  if (*byte == '[' || *byte == 'O') return AfterSequenceStart();
  if (*byte == 0x1b) --at_;  // it starts the next key
  return KeyNamed(std::string("Alt-") + *byte);
}

Key KeyReader::AfterSequenceStart() {
  std::string name = "[";
  while (const std::optional<char> byte = NextByte(kSequenceMs)) {
    name += *byte;
    if (*byte >= '@' || *byte < ' ') break;
  }
  if (name == "[200~") return Insertion(ReadPaste());
  if (name == "[13;2u" || name == "[27;2;13~") return Insertion("\n");  // Shift-Enter, where terminals report it
  return KeyNamed(name);
}

std::string KeyReader::ReadPaste() {
  constexpr std::string_view kEnd = "\x1b[201~";
  constexpr int kLostEndMs = 2000;
  std::string text;
  char previous = 0;
  while (const std::optional<char> byte = NextByte(kLostEndMs)) {
    if (*byte != '\n' || previous != '\r') text += *byte == '\r' ? '\n' : *byte;
    previous = *byte;
    if (text.ends_with(kEnd)) return text.substr(0, text.size() - kEnd.size());
  }
  return text;
}

}  // namespace lodger::app
