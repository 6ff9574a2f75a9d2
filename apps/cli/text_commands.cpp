// tokenize, detokenize and template.
#include "cli/commands.h"
#include "cli/input.h"
#include "cli/library.h"
#include "cli/locate.h"
#include "common/failure.h"
#include "common/output.h"
#include "common/text.h"

namespace lodger::app {
namespace {

// The member goes into the text, at its end, so that the library reads every number just as it was written.
std::string WithTemplate(std::string request, const std::string& source, const std::string& chat_template) {
  const Json parsed = Json::Parse(request, source, 1);
  if (!parsed.is_object()) throw Failure(source + R"( must be a JSON object, such as {"messages": [...]}.)");
  if (!parsed["chat_template"].is_null()) throw UsageError(source + " has a \"chat_template\", so leave out --file.");
  const std::string comma = parsed.Members().empty() ? "" : ",";
  return request.insert(request.rfind('}'), comma + "\"chat_template\":" + JsonString(chat_template));
}

std::string Render(const Arguments& arguments) {
  if (arguments.template_file && arguments.file) throw UsageError("Give a MODEL or --file, not both.");
  if (arguments.template_file ? arguments.model.empty() : !arguments.file) {
    throw UsageError("Write `lodger template MODEL REQUEST.json` or `lodger template --file T.jinja REQUEST.json`.");
  }
  const std::string path = arguments.file.value_or(arguments.model);
  if (path == "-" && arguments.template_file == "-") throw UsageError("Only one file can be standard input.");
  const std::string request = ReadText(path);
  if (Trimmed(request).empty()) throw Failure(SourceName(path) + R"( is empty. Write {"messages": [...]} in it.)");
  if (!arguments.template_file) return OpenModel(arguments, hub::Need::kText).RenderPrompt(request);
  return RenderWithoutModel(WithTemplate(request, SourceName(path), ReadChatTemplate(*arguments.template_file)));
}

// Numbers with spaces or commas between them, or the JSON of `tokenize` or `run`.
std::vector<int32_t> ReadIds() {
  constexpr const char* kGaps = " \t\n,[]";
  std::string text = ReadText("-");
  if (Trimmed(text).starts_with('{')) {
    const Json tokens = Json::Parse(text, kStandardInput, 2)["tokens"];
    if (!tokens.is_array())
      throw Failure(R"(Standard input has no "tokens". Give the ids as an array under that key.)");
    text = tokens.Dump();
  }
  std::vector<int32_t> ids;
  for (size_t end = 0, at = 0; (at = text.find_first_not_of(kGaps, end)) != std::string::npos;) {
    end = text.find_first_of(kGaps, at);
    const std::string word = text.substr(at, end - at);
    const int64_t id = ParseInteger(word).value_or(-1);
    if (id < 0 || id > INT32_MAX) {
      throw Failure("Standard input has \"" + OneLine(word, 40) +
                    "\", which is not a token id. Give whole numbers, with spaces or commas between them.");
    }
    ids.push_back(static_cast<int32_t>(id));
  }
  return ids;
}

}  // namespace

void TokenizeCommand(const Arguments& arguments) {
  const Model model = OpenModel(arguments, hub::Need::kText);
  const std::vector<int32_t> ids = model.Tokenize(ReadStandardInput(), arguments.special ? LODGER_TOKENS_SPECIAL : 0);
  if (arguments.json) return PrintJson(JsonObject().Add("tokens", "[" + JoinIds(ids, ',') + "]").Dump());
  Print(JoinIds(ids, ' ') + "\n");
}

void DetokenizeCommand(const Arguments& arguments) {
  const Model model = OpenModel(arguments, hub::Need::kText);
  const std::string text = model.Detokenize(ReadIds(), arguments.special ? LODGER_TOKENS_SPECIAL : 0);
  if (arguments.json) return PrintJson(JsonObject().Add("text", JsonString(text)).Dump());
  Print(text);
}

void TemplateCommand(const Arguments& arguments) {
  const std::string prompt = Render(arguments);
  if (arguments.json) return PrintJson(JsonObject().Add("prompt", JsonString(prompt)).Dump());
  Print(prompt);
}

}  // namespace lodger::app
