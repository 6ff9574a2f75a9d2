// The functions that libFuzzer calls. LODGER_FUZZ_TARGET names the target, and LODGER_FUZZ_WORDS a JSON list of words.
// LODGER_FUZZ_SECONDS is the CPU time to stop after. libFuzzer's own limits go by the clock, which runs on while the
// machine is busy or asleep.
#include <sys/time.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <ctime>

#include "fuzz/json_mutator.h"
#include "fuzz/target.h"
#include "platform/file.h"
#include "platform/system.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);
extern "C" void __lsan_do_leak_check();  // NOLINT(readability-identifier-naming)

namespace lodger::fuzz {
namespace {

const Target& ChosenTarget() {
  static const Target& target = TargetNamed(Environment("LODGER_FUZZ_TARGET").value_or(""));
  return target;
}

// Of this run. A pause, however long, counts as one.
std::atomic<int> ticks = 0;

void OnTimer(int signal) {
  if (signal == SIGPROF || ++ticks == 20) std::abort();
}

// A minute of CPU time is long, but the library's own limits allow work of a second or two, and the sanitizers multiply
// that. The ticks, one a minute, are for a run that waits for ever.
void LimitThisRun() {
  [[maybe_unused]] static const auto before = {std::signal(SIGPROF, OnTimer), std::signal(SIGALRM, OnTimer)};
  const itimerval each_minute = {.it_interval = {.tv_sec = 60}, .it_value = {.tv_sec = 60}};
  ticks = 0;
  for (const auto timer : {ITIMER_PROF, ITIMER_REAL}) setitimer(timer, &each_minute, nullptr);
}

void StopIfTimeIsUp() {
  static const int64_t seconds = std::stoll(Environment("LODGER_FUZZ_SECONDS").value_or("0"));
  if (seconds == 0 || std::clock() / CLOCKS_PER_SEC < seconds) return;
  __lsan_do_leak_check();
  std::raise(SIGUSR1);  // at which libFuzzer prints its figures and ends
}

std::vector<std::string> ReadWords() {
  const std::optional<std::string> path = Environment("LODGER_FUZZ_WORDS");
  Require(path.has_value(), "LODGER_FUZZ_WORDS is set");
  const Json list = Json::Parse(ReadFile(*path, 1 << 20), *path);
  std::vector<std::string> words;
  for (const Json& word : list.AsArray(*path)) words.push_back(word.AsString(*path));
  return words;
}

std::string MutateBytes(std::string bytes) {
  const size_t size = bytes.size();
  bytes.resize(size + 64);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
  return bytes;
}

JsonMutator MutatorFor(uint32_t seed) {
  static const std::vector<std::string> words = ReadWords();
  return {words, MutateBytes, seed};
}

Bundle BundleAt(const uint8_t* data, size_t size) { return Bundle({reinterpret_cast<const char*>(data), size}); }

// Null if none may change.
Part* ChoosePart(Bundle& bundle, JsonMutator& mutator) {
  const Target& target = ChosenTarget();
  std::vector<Part*> lots;
  for (Part& part : bundle.parts) {
    if (part.name == target.spared) continue;
    const size_t by_size = part.bytes.size() > 100 ? 2 : 1;
    lots.insert(lots.end(), by_size * (part.name.ends_with(target.favoured) ? 6 : 1), &part);
  }
  return lots.empty() ? nullptr : lots[mutator.Below(lots.size())];
}

void ReplaceEverywhere(int64_t from, int64_t to, Bundle& bundle) {
  for (Part& part : bundle.parts) {
    std::optional<Json> value = part.name != ChosenTarget().spared ? ContainerIn(part.bytes) : std::nullopt;
    if (!value) continue;
    ReplaceNumber(*value, from, to);
    part.bytes = value->Dump();
  }
}

void MutatePart(Part& part, JsonMutator& mutator, Bundle& bundle) {
  std::optional<Json> value = mutator.Below(16) != 0 ? ContainerIn(part.bytes) : std::nullopt;
  if (!value && mutator.Below(16) == 0) {  // libFuzzer seldom cuts off just the end
    const size_t size = part.bytes.size();
    part.bytes.resize(size - mutator.Below(1 + (mutator.Below(2) == 0 ? size : std::min<size_t>(size, 40))));
  } else if (!value) {
    part.bytes = MutateBytes(std::move(part.bytes));
  } else if (const Json& some = mutator.Somewhere(*value); some.is_integer() && mutator.Below(4) == 0) {
    ReplaceEverywhere(some.AsInteger(""), mutator.NumberNear(some.AsInteger("")), bundle);
  } else {
    mutator.Mutate(*value);
    part.bytes = value->Dump();
  }
}

void CrossParts(const std::string& donor, JsonMutator& mutator, std::string& bytes) {
  std::optional<Json> given = ContainerIn(donor);
  std::optional<Json> own = ContainerIn(bytes);
  if (!given || !own) {
    const size_t from = mutator.Below(donor.size() + 1);
    bytes.insert(mutator.Below(bytes.size() + 1),
                 mutator.Below(3) == 0 ? donor : donor.substr(from, mutator.Below(60)));
    return;
  }
  if (mutator.Below(3) == 0) {
    mutator.Graft(mutator.Somewhere(*given), mutator.Somewhere(*own));
  } else {
    mutator.Graft(*given, *own);
  }
  bytes = own->Dump();
}

size_t Emit(const Bundle& bundle, uint8_t* out, size_t max_size) {
  const std::string bytes = bundle.Bytes().substr(0, max_size);
  std::ranges::copy(bytes, out);
  return bytes.size();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const Bundle input = BundleAt(data, size);
  if (input.parts.empty()) return -1;  // which keeps it out of the corpus
  LimitThisRun();
  RefusalOf([&] { ChosenTarget().use(input); });
  StopIfTimeIsUp();
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  JsonMutator mutator = MutatorFor(seed);
  Bundle bundle = BundleAt(data, size);
  if (Part* part = ChoosePart(bundle, mutator)) MutatePart(*part, mutator, bundle);
  return Emit(bundle, data, max_size);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* data, size_t size, const uint8_t* other_data,
                                            size_t other_size, uint8_t* out, size_t max_size, unsigned seed) {
  JsonMutator mutator = MutatorFor(seed);
  Bundle bundle = BundleAt(data, size);
  Bundle other = BundleAt(other_data, other_size);
  const Part* donor = ChoosePart(other, mutator);
  if (donor == nullptr) return 0;
  const auto own = std::ranges::find(bundle.parts, donor->name, &Part::name);
  if (own == bundle.parts.end()) return 0;
  if (mutator.Below(8) == 0) {
    own->bytes = donor->bytes;
  } else {
    CrossParts(donor->bytes, mutator, own->bytes);
  }
  return Emit(bundle, out, max_size);
}

}  // namespace lodger::fuzz
