#include "os/process.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <pwd.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "common/failure.h"
#include "os/primitives.h"
#include "os/terminal.h"

namespace lodger::app::os {
namespace {

std::atomic<bool> terminated = false;

void OnInterrupt(int signal) {
  if (signal == SIGTERM) terminated = true;
  if (AbsorbInterrupt()) return;
  RestoreTerminal();
  _exit(128 + signal);
}

void Catch(int signal) {
  struct sigaction action = {};
  action.sa_handler = OnInterrupt;
  sigaction(signal, &action, nullptr);
}

bool WaitFor(int descriptor, int16_t events, int timeout_ms) {
  pollfd entry = {descriptor, events, 0};
  return poll(&entry, 1, timeout_ms) > 0;
}

// Gives 0 or an errno. The parent may have left the descriptor non-blocking.
int WriteAll(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno == EAGAIN) {
      WaitFor(descriptor, POLLOUT, -1);
    } else if (errno != EINTR || (InterruptPending() && isatty(descriptor) == 0)) {
      return errno;
    }
  }
  return 0;
}

}  // namespace

void PrepareProcess() {
  // A closed standard stream would hand its number to the next file opened. Read-only, the stand-in still fails writes.
  for (int descriptor = 0; descriptor < 3; ++descriptor) {
    if (fcntl(descriptor, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  Catch(SIGINT);
}

void CatchTermination() { Catch(SIGTERM); }
bool TerminationPending() { return terminated; }

std::string ArgumentText(const char* argument) { return argument; }

uint64_t ProcessNumber() { return static_cast<uint64_t>(getpid()); }

bool IsTerminal(Standard stream) { return isatty(static_cast<int>(stream)) != 0; }

bool WaitForInput(int timeout_ms) { return WaitFor(STDIN_FILENO, POLLIN, timeout_ms); }

bool ReadInput(std::string& out) {
  std::array<char, 65536> block;
  while (true) {
    const ssize_t size = read(STDIN_FILENO, block.data(), block.size());
    if (size >= 0) {
      out.append(block.data(), size);
      return size > 0;
    }
    // A terminal that has hung up gives EIO, and nohup leaves standard input write-only.
    if ((errno == EIO && InputMode::active()) || errno == EBADF) return false;
    if (errno != EINTR && errno != EAGAIN) {
      throw Failure(std::string("Cannot read standard input: ") + std::strerror(errno) + ".");
    }
    ThrowIfInterrupted();
    WaitForInput(-1);
  }
}

void WriteOutput(std::string_view bytes) {
  const int error = WriteAll(STDOUT_FILENO, bytes);
  if (error == EPIPE) throw OutputClosed();
  if (error == EINTR) throw Interrupted();
  if (error != 0) throw Failure(std::string("Cannot write to standard output: ") + std::strerror(error) + ".");
}

void WriteError(std::string_view bytes) noexcept { WriteAll(STDERR_FILENO, bytes); }

std::string Environment(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? value : "";
}

std::string WithPercentVariables(const std::string& text) { return text; }

std::string HomeFolder() {
  if (std::string home = Environment("HOME"); !home.empty()) return home;
  const passwd* user = getpwuid(getuid());
  if (user == nullptr) throw Failure("This user has no home folder. Set HF_HOME to a folder for downloaded models.");
  return user->pw_dir;
}

void* OpenLibrary(const char* name) { return dlopen(name, RTLD_NOW | RTLD_LOCAL); }
void* FindSymbol(void* library, const char* name) { return dlsym(library, name); }

}  // namespace lodger::app::os
