#include "cli/input.h"

#include "common/failure.h"
#include "common/json.h"
#include "common/output.h"
#include "common/text.h"
#include "common/text_file.h"
#include "os/files.h"
#include "os/process.h"

namespace lodger::app {
namespace {

constexpr size_t kMaxInputBytes = size_t{256} << 20;
constexpr int kSilenceMs = 1500;

// The template within a tokenizer_config.json or a chat_template.json; null if the text is no such file.
Json TemplateWithin(const std::string& text) {
  try {
    return Json::Parse(text, "", 1)["chat_template"];
  } catch (const Failure&) {
    return {};
  }
}

}  // namespace

std::string ReadStandardInput(const std::string& waiting) {
  bool told = os::IsTerminal(os::Standard::kInput);
  if (told) Note("Type the text, then Ctrl-D.");
  std::string bytes;
  do {
    if (bytes.size() > kMaxInputBytes) {
      throw Failure("Standard input is larger than the limit of " + Grouped(kMaxInputBytes) + " bytes.");
    }
    if (!told && !os::WaitForInput(kSilenceMs)) {
      Note(waiting);
      told = true;
    }
  } while (os::ReadInput(bytes));
  return bytes;
}

std::string ReadText(const std::string& path) {
  return CleanTextFile(path == "-" ? ReadStandardInput() : os::ReadFile(path, kMaxInputBytes), SourceName(path));
}

std::string ReadChatTemplate(const std::string& path) {
  std::string jinja = ReadText(path);
  if (const Json within = TemplateWithin(jinja); !within.is_null()) {
    if (!within.is_string()) {
      throw Failure(SourceName(path) + R"( has no single template under "chat_template". Save one as a Jinja file.)");
    }
    jinja = within.Text();
  }
  // The library would take such a text for the name of one of a model's templates.
  if (jinja.find("{{") == std::string::npos && jinja.find("{%") == std::string::npos) {
    throw Failure(SourceName(path) + " is not a chat template: it has no {{ }} and no {% %}.");
  }
  return jinja;
}

std::string SourceName(const std::string& path) { return path == "-" ? kStandardInput : path; }

}  // namespace lodger::app
