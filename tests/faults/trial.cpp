#include "faults/trial.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace lodger::faults {
namespace {

std::string Taken(lodger_buffer* buffer) {
  std::string bytes(static_cast<const char*>(LODGER(buffer_data)(buffer)), LODGER(buffer_size)(buffer));
  LODGER(buffer_free)(buffer);
  return bytes;
}

// Then all of a stream comes in one event, and reading it takes the same calls every time.
void AwaitIdle(lodger_model model) {
  constexpr std::string_view kActivity = R"({"activity": true})";
  for (;; usleep(200)) {
    lodger_buffer* buffer = nullptr;
    Require(LODGER_SPARED(model_describe)(model, kActivity.data(), kActivity.size(), &buffer) == nullptr,
            "an activity");
    if (Taken(buffer).starts_with(R"({"running":0,"waiting":0,)")) return;
  }
}

bool BeginsWith(const Json& whole, const Json& start) {
  const Json::Array& first = start.AsArray("tokens");
  return std::ranges::mismatch(first, whole.AsArray("tokens")).in1 == first.end();
}

}  // namespace

void Require(bool holds, std::string_view what) {
  if (!holds) throw std::runtime_error(Concat("Expected ", what, "."));
}

std::string FileContents(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

Trial::Trial(const Fault& fault, Trace& trace, std::string folder)
    : fault_(fault), trace_(trace), folder_(std::move(folder)) {
  NumberThreadsAnew();
}

void Trial::Exposed(const std::function<void()>& calls) {
  files_ = Files();
  exposed_ = true;
  Arm(fault_, trace_);
  calls();
  Disarm();
  exposed_ = false;
  struck_ = HasStruck();
  calls_made_ = CallsMade();
}

std::map<std::string, std::string> Trial::Files() const {
  std::map<std::string, std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
    if (entry.is_regular_file()) files[entry.path()] = FileContents(entry.path());
  }
  return files;
}

void Trial::RequireNothingLeft() const {
  const Holdings held = HeldByLibrary();
  Require(held == held_at_start_, Concat("no leak, but it keeps ", held.allocations - held_at_start_.allocations,
                                         " allocations, ", held.descriptors - held_at_start_.descriptors,
                                         " descriptors, ", held.mapped_bytes - held_at_start_.mapped_bytes,
                                         " mapped bytes and ", held.threads - held_at_start_.threads, " threads"));
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder_)) {
    Require(entry.path().extension() != ".partial", "no temporary file");
  }
}

bool Trial::Succeeds(lodger_error* error) {
  if (error == nullptr) return true;
  Disarm();
  const int32_t code = LODGER(error_code)(error);
  const std::string message = LODGER(error_message)(error);
  LODGER(error_free)(error);
  const std::string instead = Concat(", not error ", code, ": ", message);
  Require(exposed_ && HasStruck() && !refused_ && fault_.cause != 0 && fault_.cause != EINTR, "success" + instead);
  refused_ = true;
  const auto says = [&](std::string_view words) { return message.find(words) != std::string::npos; };
  if (fault_.cause == EIO) {
    Require(code == LODGER_ERROR_IO && says(std::strerror(EIO)) && (says("/") || says("descriptor")),
            "an error that names the file and the cause" + instead);
  } else {
    Require(code == LODGER_ERROR_OUT_OF_MEMORY && says(fault_.need == Need::kThread ? "thread" : "memory"),
            "an error that says what ran out" + instead);
  }
  Require(Files() == files_, "the files to stay as they were");
  return false;
}

void Trial::Call(const std::function<lodger_error*()>& call) {
  if (!Succeeds(call())) Succeeds(call());
}

std::string Trial::Fetch(const std::function<lodger_error*(lodger_buffer**)>& call) {
  lodger_buffer* buffer = nullptr;
  Call([&] {
    lodger_error* error = call(&buffer);
    Require((error == nullptr) != (buffer == nullptr), "either a result or an error");
    return error;
  });
  return Taken(buffer);
}

Json Trial::FetchJson(const std::function<lodger_error*(lodger_buffer**)>& call) {
  return Json::Parse(Fetch(call), "The result");
}

lodger_model Trial::Open(const std::string& path, std::string_view options) {
  lodger_model model = 0;
  Call([&] { return LODGER(model_open)(path.data(), path.size(), options.data(), options.size(), &model); });
  return model;
}

lodger_model Trial::Load(const std::string& path, std::string_view options) {
  const lodger_model model = Open(path, options);
  Call([&] { return LODGER(model_load)(model); });
  return model;
}

Json Trial::Describe(lodger_model model, std::string_view options) {
  return FetchJson(
      [&](lodger_buffer** out) { return LODGER(model_describe)(model, options.data(), options.size(), out); });
}

Trial::Outcome Trial::StreamOnce(lodger_model model, const Start& start, bool has_values) {
  lodger_stream stream = 0;
  Call([&] { return start(&stream); });
  AwaitIdle(model);
  Outcome outcome;
  lodger_buffer* event = nullptr;
  int32_t finished = 0;
  while (finished == 0 && Succeeds(LODGER(stream_next)(stream, -1, &event, &finished))) {
    outcome.event = Json::Parse(Taken(event), "The event");
  }
  outcome.whole = finished != 0;
  if (!outcome.whole) {
    lodger_error* again = LODGER(stream_next)(stream, -1, &event, &finished);
    Require(again != nullptr, "a stream that has failed to say so again, and not to go on with a gap");
    LODGER(error_free)(again);
  } else if (has_values) {
    outcome.values = Fetch([&](lodger_buffer** out) { return LODGER(stream_values)(stream, out); });
  }
  Require(LODGER(stream_release)(stream) == nullptr, "a stream to be released");
  return outcome;
}

Trial::Outcome Trial::Stream(lodger_model model, const Start& start, bool has_values) {
  Outcome first = StreamOnce(model, start, has_values);
  if (first.whole) return first;
  Outcome second = StreamOnce(model, start, has_values);
  const Json* tokens = first.event.Find("tokens");
  Require(tokens == nullptr || BeginsWith(*second.event.Find("tokens"), *tokens), "the right tokens before the error");
  return second;
}

Json Trial::Generate(lodger_model model, std::string_view request) {
  const auto start = [&](lodger_stream* out) { return LODGER(generate)(model, request.data(), request.size(), out); };
  return Stream(model, start, /*has_values=*/false).event;
}

std::string Trial::Embed(lodger_model model, std::string_view request) {
  const auto start = [&](lodger_stream* out) { return LODGER(embed)(model, request.data(), request.size(), out); };
  return Stream(model, start, /*has_values=*/true).values;
}

void Trial::Release(lodger_model model) {
  Call([&] { return LODGER(model_trim)(model); });
  Require(*Describe(model, R"({"activity": true})").Find("state_bytes") == Json(0), "a trim to free all state");
  Trace unused;
  Arm({.call = 0, .cause = ENOMEM, .lasting = true}, unused);
  const lodger_error* error = LODGER(model_release)(model);
  Disarm();
  Require(error == nullptr, "a release to need no memory");
}

}  // namespace lodger::faults
