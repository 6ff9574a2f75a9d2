#include "faults/sweep.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <memory>
#include <random>
#include <vector>

#include "support/testing.h"

namespace lodger::faults {
namespace {

constexpr size_t kSampleOfEachNeed = 100;
constexpr size_t kMostComplaints = 8;
constexpr unsigned kPatienceSeconds = 60;
constexpr std::array<const char*, kNeeds> kNeedNames = {"allocation", "file call", "read or write", "thread start"};

// The trials run in a child, so that a crash or a hang is one failure among others. This is what it shares.
struct Tally {
  size_t next = 0;
  std::array<size_t, kNeeds> struck{};
  std::array<size_t, kNeeds> refused{};
  Trace trace{};
  std::array<char, 1000> complaint{};
};

std::vector<Fault> FaultsAt(Need need, size_t thread, int64_t call) {
  int cause = EIO;
  if (need == Need::kMemory) cause = ENOMEM;
  if (need == Need::kThread) cause = EAGAIN;
  std::vector<Fault> faults = {{need, thread, call, cause}, {need, thread, call, cause, /*lasting=*/true}};
  if (need == Need::kFile) faults.push_back({need, thread, call, ENOMEM});
  if (need == Need::kTransfer) faults.insert(faults.end(), {{need, thread, call, EINTR}, {need, thread, call, 0}});
  return faults;
}

std::vector<Fault> ChooseFaults(const CallCounts& counts) {
  const char* given = std::getenv("LODGER_FAULTS");
  const std::string wish = given != nullptr ? given : "1";
  std::mt19937 random(wish == "all" ? 0 : std::stoul(wish));
  std::vector<Fault> chosen;
  for (size_t need = 0; need < kNeeds; ++need) {
    std::vector<Fault> all;
    for (size_t thread = 0; thread < kMostThreads; ++thread) {
      for (int64_t call = 0; call < counts[need][thread]; ++call) {
        for (const Fault& fault : FaultsAt(static_cast<Need>(need), thread, call)) all.push_back(fault);
      }
    }
    std::sample(all.begin(), all.end(), std::back_inserter(chosen), wish == "all" ? all.size() : kSampleOfEachNeed,
                random);
  }
  return chosen;
}

std::string Complaint(const Fault& fault, const Tally& tally, int status) {
  std::string text = Concat("\n", kNeedNames[static_cast<size_t>(fault.need)], " ", fault.call, " of thread ",
                            fault.thread, fault.lasting ? " and all later ones" : "", ", errno ", fault.cause, ": ",
                            WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : tally.complaint.data(),
                            "\n  addr2line -Cfpe ", LibraryPath());
  for (const void* address : tally.trace) {
    Dl_info place;
    if (dladdr(address, &place) == 0 || std::strcmp(place.dli_fname, LibraryPath()) != 0) continue;
    std::array<char, 20> offset{};
    std::snprintf(offset.data(), offset.size(), " %tx",
                  static_cast<const char*>(address) - static_cast<const char*>(place.dli_fbase) - 1);
    text += offset.data();
  }
  return text;
}

class Sweep {
 public:
  explicit Sweep(const Scenario& scenario) : scenario_(scenario) {}
  Sweep(const Sweep&) = delete;
  Sweep& operator=(const Sweep&) = delete;
  ~Sweep() { munmap(&tally_, sizeof tally_); }

  // Gives what went wrong.
  std::string Run() {
    expected_ = WarmUp();
    faults_ = ChooseFaults(Try({}));
    std::string complaints;
    for (size_t count = 0; count < kMostComplaints && tally_.next < faults_.size(); ++count, ++tally_.next) {
      const pid_t child = fork();
      if (child == 0) _exit(TryTheRest() ? 0 : 1);
      int status = -1;
      waitpid(child, &status, 0);
      if (status == 0) break;
      complaints += Complaint(faults_[tally_.next], tally_, status);
    }
    return complaints;
  }

  size_t planned() const { return faults_.size(); }
  const Tally& tally() const { return tally_; }

 private:
  void EmptyFolder() const {
    for (const auto& entry : std::filesystem::directory_iterator(folder_.path())) std::filesystem::remove_all(entry);
  }

  // A process's first calls make the table of handles, which stays.
  std::string WarmUp() {
    EmptyFolder();
    Trial trial({}, tally_.trace, folder_.path());
    return scenario_(trial, folder_.path());
  }

  CallCounts Try(const Fault& fault) {
    EmptyFolder();
    Trial trial(fault, tally_.trace, folder_.path());
    Require(scenario_(trial, folder_.path()) == expected_, "the same result as without a fault");
    trial.RequireNothingLeft();
    tally_.struck[static_cast<size_t>(fault.need)] += trial.struck() ? 1 : 0;
    tally_.refused[static_cast<size_t>(fault.need)] += trial.refused() ? 1 : 0;
    return trial.calls_made();
  }

  bool TryTheRest() {
    try {
      alarm(kPatienceSeconds);
      for (WarmUp(); tally_.next < faults_.size(); ++tally_.next) {
        alarm(kPatienceSeconds);
        tally_.trace = {};
        tally_.complaint = {"The process exited."};
        Try(faults_[tally_.next]);
      }
      return true;
    } catch (const std::exception& error) {
      std::snprintf(tally_.complaint.data(), tally_.complaint.size(), "%s", error.what());
      return false;
    }
  }

  const Scenario& scenario_;
  const testing::ScratchFolder folder_;
  Tally& tally_ = *new (mmap(nullptr, sizeof(Tally), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)) Tally;
  std::string expected_;
  std::vector<Fault> faults_;
};

}  // namespace

::testing::AssertionResult SurvivesFaults(std::initializer_list<Need> expected, const Scenario& scenario) {
  setenv("LODGER_GPU", "off", 1);  // what a driver or a failed dlopen keeps would count as the library's leak
  Sweep sweep(scenario);
  if (const std::string complaints = sweep.Run(); !complaints.empty()) {
    return ::testing::AssertionFailure() << complaints;
  }
  const Tally& tally = sweep.tally();
  size_t struck = 0;
  std::string figures = Concat(sweep.planned(), " faults; struck and refused:");
  for (size_t need = 0; need < kNeeds; ++need) {
    struck += tally.struck[need];
    figures += Concat(need == 0 ? " " : "; ", kNeedNames[need], " ", tally.struck[need], " ", tally.refused[need]);
  }
  std::puts(figures.c_str());
  // Whichever thread comes first makes a part that two of them need, so a few numbers may find no call.
  const bool thorough = 10 * struck >= 8 * sweep.planned() && std::ranges::all_of(expected, [&](Need need) {
                          return tally.refused[static_cast<size_t>(need)] > 0;
                        });
  return thorough ? ::testing::AssertionSuccess() : ::testing::AssertionFailure() << "too few faults struck";
}

}  // namespace lodger::faults
