// One run of a scenario, with one fault. A call that the fault stops must give the right error, leave the user's files
// as they were, and work when it is made again. Whatever breaks those rules throws.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "base/json.h"
#include "faults/library.h"

namespace lodger::faults {

void Require(bool holds, std::string_view what);
std::string FileContents(const std::string& path);

class Trial {
 public:
  // `folder` holds the user's files.
  Trial(const Fault& fault, Trace& trace, std::string folder);

  // Makes the calls that the fault may strike. Those before them prepare, and those after them check.
  void Exposed(const std::function<void()>& calls);
  // Requires that the library holds nothing more than at the start, and has left no temporary file.
  void RequireNothingLeft() const;

  bool struck() const { return struck_; }
  bool refused() const { return refused_; }  // a call gave an error
  const CallCounts& calls_made() const { return calls_made_; }

  void Call(const std::function<lodger_error*()>& call);
  std::string Fetch(const std::function<lodger_error*(lodger_buffer**)>& call);
  Json FetchJson(const std::function<lodger_error*(lodger_buffer**)>& call);

  lodger_model Open(const std::string& path, std::string_view options);
  lodger_model Load(const std::string& path, std::string_view options);
  Json Describe(lodger_model model, std::string_view options = R"({"brief": true})");
  // The last event, which then holds the whole reply.
  Json Generate(lodger_model model, std::string_view request);
  std::string Embed(lodger_model model, std::string_view request);
  // Requires that a trim frees all state, and that the release needs no memory.
  void Release(lodger_model model);

 private:
  struct Outcome {
    Json event;
    std::string values;
    bool whole = false;
  };
  using Start = std::function<lodger_error*(lodger_stream*)>;

  bool Succeeds(lodger_error* error);
  Outcome Stream(lodger_model model, const Start& start, bool has_values);
  Outcome StreamOnce(lodger_model model, const Start& start, bool has_values);
  std::map<std::string, std::string> Files() const;

  const Fault fault_;
  Trace& trace_;
  const std::string folder_;
  const Holdings held_at_start_ = HeldByLibrary();
  std::map<std::string, std::string> files_;
  CallCounts calls_made_{};
  bool exposed_ = false;
  bool struck_ = false;
  bool refused_ = false;
};

}  // namespace lodger::faults
