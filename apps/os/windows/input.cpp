// Standard input: keys from a console under an InputMode; otherwise a console's lines, or a pipe's or a file's bytes.
#include <algorithm>
#include <array>
#include <thread>
#include <utility>

#include "common/failure.h"
#include "os/process.h"
#include "os/terminal.h"
#include "os/windows/win32.h"

namespace lodger::app::os {
namespace {

constexpr wchar_t kCtrlD = 0x04;
constexpr wchar_t kCtrlZ = 0x1a;

// What has been read and not yet handed over.
struct Arrival {
  std::string bytes;
  bool ended = false;
  DWORD error = 0;

  bool empty() const { return bytes.empty() && !ended && error == 0; }
};

// A console without virtual-terminal input reports these keys with no character.
std::wstring_view SequenceOf(const KEY_EVENT_RECORD& key) {
  const bool control = (key.dwControlKeyState & (LEFT_CTRL_PRESSED | RIGHT_CTRL_PRESSED)) != 0;
  switch (key.wVirtualKeyCode) {
    case VK_UP:
      return L"\x1b[A";
    case VK_DOWN:
      return L"\x1b[B";
    case VK_RIGHT:
      return control ? L"\x1b[1;5C" : L"\x1b[C";
    case VK_LEFT:
      return control ? L"\x1b[1;5D" : L"\x1b[D";
    case VK_HOME:
      return L"\x1b[H";
    case VK_END:
      return L"\x1b[F";
    case VK_DELETE:
      return L"\x1b[3~";
    default:
      return L"";
  }
}

class Input {
 public:
  // It is never destroyed, because its thread may be in a read when the process ends.
  static Input& Get() {
    static auto* const input = new Input;
    return *input;
  }

  void Wake() const { SetEvent(woken_); }

  bool Wait(int timeout_ms) {
    const uint64_t deadline = GetTickCount64() + timeout_ms;
    while (arrival_.empty()) {
      const bool keys = InputMode::active();
      if (!keys && !reading_) StartReading();
      const std::array<HANDLE, 2> events = {woken_, keys ? HandleOf(Standard::kInput) : finished_};
      const DWORD left = timeout_ms < 0 ? INFINITE : deadline - std::min(deadline, GetTickCount64());
      const DWORD outcome = WaitForMultipleObjects(events.size(), events.data(), FALSE, left);
      if (outcome == WAIT_FAILED) {
        arrival_.ended = true;
      } else if (outcome != WAIT_OBJECT_0 + 1 || !(keys ? TakeKeys() : FinishReading())) {
        return false;
      }
    }
    return true;
  }

  Arrival Take() { return std::exchange(arrival_, {}); }

 private:
  // The two halves of a character may come in different reads.
  std::string Decode(std::wstring units) {
    units.insert(0, std::exchange(first_half_, {}));
    if (!units.empty() && IS_HIGH_SURROGATE(units.back())) first_half_ = units.back();
    return Utf8Of({units.data(), units.size() - first_half_.size()});
  }

  // False if the window's size has changed.
  bool TakeKeys() {
    std::array<INPUT_RECORD, 256> records;
    DWORD count = 0;
    arrival_.ended = !ReadConsoleInputW(HandleOf(Standard::kInput), records.data(), records.size(), &count);
    std::wstring units;
    bool resized = false;
    for (DWORD i = 0; i < count; ++i) {
      resized = resized || records[i].EventType == WINDOW_BUFFER_SIZE_EVENT;
      if (records[i].EventType != KEY_EVENT) continue;
      const KEY_EVENT_RECORD& key = records[i].Event.KeyEvent;
      const std::wstring_view character(&key.uChar.UnicodeChar, key.uChar.UnicodeChar != 0 ? 1 : 0);
      // A character typed by its number, or pasted and not on the keyboard, comes as Alt is let go.
      if (!key.bKeyDown && key.wVirtualKeyCode == VK_MENU) units += character;
      for (int times = 0; key.bKeyDown && times < std::max<int>(key.wRepeatCount, 1); ++times) {
        units += character.empty() ? SequenceOf(key) : character;
      }
    }
    arrival_.bytes = Decode(units);
    return !resized || !arrival_.empty();
  }

  // Windows cannot wait for a pipe or for a whole line, so a thread does the reading. It reads only when asked.
  void StartReading() {
    if (!std::exchange(has_thread_, true)) {
      std::thread([this] {
        while (WaitForSingleObject(asked_, INFINITE) == WAIT_OBJECT_0) {
          read_ = IsTerminal(Standard::kInput) ? ReadLine() : ReadBytes();
          SetEvent(finished_);
        }
      }).detach();
    }
    reading_ = true;
    SetEvent(asked_);
  }

  // False if Ctrl-C ended the read. Its handler is then about to run.
  bool FinishReading() {
    constexpr DWORD kHandlerMs = 200;
    reading_ = false;
    arrival_ = std::move(read_);
    if (arrival_.error != ERROR_OPERATION_ABORTED) return true;
    arrival_ = {};
    WaitForSingleObject(woken_, kHandlerMs);
    return false;
  }

  static Arrival ReadBytes() {
    std::array<char, 65536> block;
    DWORD size = 0;
    HANDLE input = HandleOf(Standard::kInput);
    if (ReadSome(input, block, size) || GetLastError() == ERROR_MORE_DATA) {
      return {{block.data(), size}, size == 0};
    }
    const DWORD error = GetLastError();
    if (error == ERROR_BROKEN_PIPE || error == ERROR_HANDLE_EOF || error == ERROR_INVALID_HANDLE) return {"", true};
    if (error != ERROR_NO_DATA) return {"", false, error};
    ::Sleep(10);  // the parent has left a pipe non-blocking
    return {};
  }

  // Ctrl-D ends the input as it does elsewhere, and so does Windows's own Ctrl-Z and Enter.
  Arrival ReadLine() {
    std::wstring line(16384, 0);
    CONSOLE_READCONSOLE_CONTROL control = {sizeof control, 0, 1U << kCtrlD, 0};
    DWORD size = 0;
    SetLastError(0);
    ReadConsoleW(HandleOf(Standard::kInput), line.data(), line.size(), &size, &control);
    if (size == 0)
      return GetLastError() == ERROR_OPERATION_ABORTED ? Arrival{"", false, GetLastError()} : Arrival{"", true};
    line.resize(size);
    const size_t end = line.starts_with(kCtrlZ) ? 0 : line.find(kCtrlD);
    if (end != std::wstring::npos) line.resize(end);
    std::erase(line, L'\r');
    return {Decode(line), end == 0};
  }

  HANDLE woken_ = CreateEventW(nullptr, FALSE, FALSE, nullptr);
  HANDLE asked_ = CreateEventW(nullptr, FALSE, FALSE, nullptr);
  HANDLE finished_ = CreateEventW(nullptr, FALSE, FALSE, nullptr);
  bool has_thread_ = false;
  bool reading_ = false;
  Arrival read_;  // the thread's, while `reading_`
  Arrival arrival_;
  std::wstring first_half_;
};

}  // namespace

void WakeInput() { Input::Get().Wake(); }

bool WaitForInput(int timeout_ms) { return Input::Get().Wait(timeout_ms); }

bool ReadInput(std::string& out) {
  while (!WaitForInput(-1)) ThrowIfInterrupted();
  const Arrival arrival = Input::Get().Take();
  if (arrival.error != 0) throw Failure("Cannot read standard input: " + ErrorText(arrival.error) + ".");
  out += arrival.bytes;
  return !arrival.ended;
}

}  // namespace lodger::app::os
