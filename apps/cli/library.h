// Calling the library as a command does: with progress, Ctrl-C and exit statuses.
#pragma once

#include <functional>
#include <string>

#include "common/failure.h"
#include "common/json.h"
#include "lodger/lodger.hpp"

namespace lodger::app {

// Runs `work` on this thread, while another shows the model's progress. Ctrl-C closes the model, so that no
// half-written file stays behind, and throws Interrupted.
void Watch(const Model& model, const std::string& label, const std::function<void()>& work);

// Loads the weights of a model that generates, with progress, shows its warnings, and gives its brief description.
Json Load(const Model& model);

// For a call that may test a GPU. Ctrl-C takes effect after it, because a process that dies there counts as a crash of
// the driver.
std::string Unbroken(const std::function<std::string()>& call);

Json BriefDescription(const Model& model);
void NoteWarnings(const Json& description);

// For a request that has a "chat_template" of its own.
std::string RenderWithoutModel(const std::string& request);

// The library names an option by its key, "top_k", but the user typed --top-k.
std::string WithFlagNames(std::string message);

// For a call whose arguments came from the command line: what the library refuses in them is a usage error.
template <class Call>
auto WithFlags(const Call& call) {
  try {
    return call();
  } catch (const Error& error) {
    if (error.code() == LODGER_ERROR_INVALID_ARGUMENT) throw UsageError(WithFlagNames(error.what()));
    throw;
  }
}

}  // namespace lodger::app
