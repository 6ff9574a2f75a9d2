// A Windows program for the tests to drive. It shows what only a host of the library, or a neighbour of the command,
// can see. The first argument names one of the functions below.
#include <fcntl.h>
#include <io.h>
#include <sys/locking.h>
#include <sys/stat.h>
#include <xmmintrin.h>

#include <cstdio>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "lodger/lodger.hpp"
#include "platform/file.h"
#include "platform/windows/win32.h"

// It needs windows.h first.
#include <tlhelp32.h>

namespace {

using Words = std::vector<std::wstring>;

constexpr const char* kEndless = R"({"prompt": "hi", "logit_bias": {"40": 100}})";

void Say(const std::string& line) {
  std::printf("%s\n", line.c_str());
  std::fflush(stdout);
}

void SayReadyAndWait() {
  Say("ready");
  std::getchar();
}

int CountThreads() {
  HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
  THREADENTRY32 thread = {.dwSize = sizeof thread};
  int count = 0;
  for (bool more = Thread32First(snapshot, &thread); more; more = Thread32Next(snapshot, &thread)) {
    count += thread.th32OwnerProcessID == GetCurrentProcessId() ? 1 : 0;
  }
  CloseHandle(snapshot);
  return count;
}

// Wine's GetProcessHandleCount always gives 0.
int CountHandles() {
  int count = 0;
  for (LONG handle = 4; handle < 4096; handle += 4) {
    DWORD flags = 0;
    count += GetHandleInformation(LongToHandle(handle), &flags) ? 1 : 0;
  }
  return count;
}

void SayUsage() {
  std::map<DWORD, uint64_t> bytes;
  MEMORY_BASIC_INFORMATION region;
  for (const char* at = nullptr; VirtualQuery(at, &region, sizeof region) != 0; at += region.RegionSize) {
    if (region.State == MEM_COMMIT) bytes[region.Type] += region.RegionSize;
  }
  Say(std::to_string(CountHandles()) + " " + std::to_string(CountThreads()) + " " + std::to_string(bytes[MEM_MAPPED]) +
      " " + std::to_string(bytes[MEM_PRIVATE]));
}

// MODEL ROUNDS. Tells the usage with a model open, after the first round, and after the last.
void Rounds(const Words& words) {
  for (int round = 0, rounds = std::stoi(words[1]); round < rounds; ++round) {
    {
      const lodger::Model model(lodger::Narrow(words[0]), R"({"threads": 3})");
      const lodger::Stream stream = model.Generate(kEndless);
      stream.Next();
      if (round == 0) SayUsage();
      if (round % 3 == 1) model.Trim();
      if (round % 2 == 0) std::thread([&] { model.Close(); }).join();
    }
    if (round == 0 || round == rounds - 1) SayUsage();
  }
}

// MODEL. Leaves it open, and generating, at the exit.
void Abandon(const Words& words) {
  const auto* model = new lodger::Model(lodger::Narrow(words[0]), R"({"threads": 3})");
  (new lodger::Stream(model->Generate(kEndless)))->Next();
}

// MODEL. Keeps it loaded until standard input ends, and then tells whether it still gives the same logits.
void Hold(const Words& words) {
  const lodger::Model model(lodger::Narrow(words[0]));
  const std::vector<float> logits = model.Logits({1, 2, 3}, 0);
  Say(model.Describe(R"({"brief": true})"));
  SayReadyAndWait();
  model.Trim();
  Say(logits == model.Logits({1, 2, 3}, 0) ? "same" : "different");
}

// MODEL. Compares logits with those of a host that rounds upwards and traps inexact results.
void Rounding(const Words& words) {
  constexpr unsigned kOddMode = 0x4f80;
  const auto logits = [&] {
    return lodger::Model(lodger::Narrow(words[0]), R"({"no_cache": true, "quant": "Q8_0"})").Logits({1, 2, 3}, 0);
  };
  const std::vector<float> usual = logits();
  const unsigned mode = _mm_getcsr();
  _mm_setcsr(kOddMode);
  const std::vector<float> odd = logits();
  const unsigned after = _mm_getcsr();
  _mm_setcsr(mode);
  Say(std::string(usual == odd ? "same" : "different") + (after == kOddMode ? " kept" : " lost"));
}

// Tells the errors for a path in a code page, and for a descriptor.
void Refusals(const Words& /*words*/) {
  const auto attempt = [](const auto&... arguments) {
    try {
      const lodger::Model model(arguments...);
    } catch (const lodger::v1::Error& error) {
      Say(std::to_string(error.code()) + " " + error.what());
    }
  };
  attempt("caf\xe9.gguf");
  attempt(0, 0, 0);
}

// PATH... Tells each one's folder, name, child and native form.
void Paths(const Words& words) {
  for (const std::wstring& word : words) {
    const std::string path = lodger::Narrow(word);
    Say(std::string(lodger::FolderOf(path)) + "|" + std::string(lodger::FileNameOf(path)) + "|" +
        lodger::JoinPath(path, "x") + "|" + lodger::Narrow(lodger::NativePath(path)));
  }
}

// FILE. Locks it until standard input ends, with the call behind Python's msvcrt.locking.
void Lock(const Words& words) {
  const int file = _wopen(words[0].c_str(), O_RDWR | O_CREAT, S_IREAD | S_IWRITE);
  if (_locking(file, LK_NBLCK, 1) == 0) return SayReadyAndWait();
  Say("taken");
}

// FILE. Keeps it from being renamed or removed until standard input ends, as a virus scanner may.
void Scan(const Words& words) {
  if (_wopen(words[0].c_str(), O_RDONLY) >= 0) SayReadyAndWait();
}

std::string ConsoleModes() {
  DWORD input = 0;
  DWORD output = 0;
  GetConsoleMode(GetStdHandle(STD_INPUT_HANDLE), &input);
  GetConsoleMode(GetStdHandle(STD_ERROR_HANDLE), &output);
  return std::to_string(input) + "," + std::to_string(output) + "," + std::to_string(GetConsoleOutputCP());
}

// COMMAND_LINE. Runs it as a shell would, and writes report.txt: its status, the console's modes before,
// during and after, and the screen.
void Shell(const Words& words) {
  SetConsoleCtrlHandler([](DWORD /*event*/) -> BOOL { return TRUE; }, TRUE);
  const std::string before = ConsoleModes();
  std::string during = before;
  std::wstring line = words[0];
  STARTUPINFOW startup = {.cb = sizeof startup};
  PROCESS_INFORMATION child{};
  if (!CreateProcessW(nullptr, line.data(), nullptr, nullptr, TRUE, 0, nullptr, nullptr, &startup, &child)) return;
  while (WaitForSingleObject(child.hProcess, 10) == WAIT_TIMEOUT) {
    if (const std::string now = ConsoleModes(); now != before) during = now;
  }
  DWORD status = 0;
  GetExitCodeProcess(child.hProcess, &status);

  std::wstring screen(20000, 0);
  DWORD size = 0;
  ReadConsoleOutputCharacterW(GetStdHandle(STD_ERROR_HANDLE), screen.data(), screen.size(), {}, &size);
  const std::string text = std::to_string(status) + "\n" + before + "\n" + during + "\n" + ConsoleModes() + "\n" +
                           lodger::Narrow({screen.data(), size});
  lodger::AtomicFile report("report.txt");
  report.Append(std::as_bytes(std::span(text)));
  report.CommitUnsynced();
}

}  // namespace

extern "C" int wmain(int argc, wchar_t** argv) {  // NOLINT(readability-identifier-naming)
  const std::map<std::wstring, void (*)(const Words&)> commands = {
      {L"rounds", Rounds}, {L"abandon", Abandon}, {L"hold", Hold},   {L"rounding", Rounding}, {L"refusals", Refusals},
      {L"paths", Paths},   {L"lock", Lock},       {L"shell", Shell}, {L"scan", Scan}};
  commands.at(argv[1])({argv + 2, argv + argc});
  return 0;
}
