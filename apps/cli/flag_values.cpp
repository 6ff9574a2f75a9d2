#include "cli/flag_values.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "common/failure.h"
#include "common/text.h"
#include "os/files.h"

namespace lodger::app {

bool IsNumber(const std::string& text) {
  char* end = nullptr;
  return std::isfinite(std::strtod(text.c_str(), &end)) && !text.empty() && *end == '\0';
}

// People also type ".5" and "+1".
std::string NumberOf(const std::string& flag, const std::string& text) {
  if (const auto integer = ParseInteger(text.starts_with('+') ? text.substr(1) : text)) return std::to_string(*integer);
  if (!IsNumber(text)) throw UsageError(flag + " needs a number, not \"" + OneLine(text) + "\".");
  // A double would change the digits of a long whole number, and the library quotes them when it refuses it.
  const size_t first = text.starts_with('-') ? 1 : 0;
  const bool whole = text[first] != '0' && text.find_first_not_of("0123456789", first) == std::string::npos;
  return whole ? text : JsonNumber(std::strtod(text.c_str(), nullptr));
}

const char* SwitchOf(const std::string& flag, const std::string& text) {
  if (text != "on" && text != "off") throw UsageError(flag + " needs on or off, not \"" + OneLine(text) + "\".");
  return text == "on" ? "true" : "false";
}

// JSON would carry broken text as U+FFFD, which is not what was asked for.
std::string CheckedText(const std::string& name, const std::string& text) {
  try {
    RequireUtf8(text, name);
  } catch (const Failure& failure) {
    throw UsageError(failure.what());
  }
  return text;
}

// Each value is ID=BIAS, ID:BIAS or llama.cpp's ID+BIAS, several of them with commas, or OpenAI's JSON object.
std::string LogitBiasOf(const std::vector<std::string>& values) {
  JsonObject biases;
  std::vector<std::string> seen;
  for (std::string value : values) {
    std::erase_if(value, [](char c) { return c == '{' || c == '}' || c == '"' || c == ' '; });
    for (const std::string& pair : Split(value, ',')) {
      const size_t at = pair.find_first_of("=:+-", 1);
      if (at == std::string::npos) {
        throw UsageError("--logit-bias needs ID=BIAS, such as 2=-100, not \"" + OneLine(pair) + "\".");
      }
      const std::string id = pair.substr(0, at);
      if (std::find(seen.begin(), seen.end(), id) != seen.end()) {
        throw UsageError("--logit-bias names token " + OneLine(id) + " twice.");
      }
      seen.push_back(id);
      biases.Add(id, NumberOf("--logit-bias", pair.substr(pair[at] == '-' ? at : at + 1)));
    }
  }
  return biases.Dump();
}

// 1 GB is 1,000 MB, as in the sizes that the command prints. 1 G is 1 GiB, as in LODGER_CACHE_SIZE.
std::string BytesOf(const std::string& flag, const std::string& text, const char* bare_unit) {
  constexpr std::string_view kPrefixes = "kmgt";
  constexpr double kMost = 1e18;
  const std::string digits = text.substr(0, text.find_first_not_of("0123456789."));
  std::string unit = Lowercase(Trimmed(std::string_view(text).substr(digits.size())));
  const bool decimal = unit.size() == 2 && unit[1] == 'b';
  if (unit.ends_with('b')) unit.pop_back();
  const size_t power = unit.empty() ? std::string_view::npos : kPrefixes.find(unit[0]);
  char* end = nullptr;
  double bytes = std::strtod(digits.c_str(), &end);
  for (size_t i = 0; power != std::string_view::npos && i <= power; ++i) bytes *= decimal ? 1000 : 1024;
  const bool known = unit.empty() ? digits.find('.') == std::string::npos
                                  : power != std::string_view::npos && (unit.size() == 1 || unit.substr(1) == "i");
  if (digits.empty() || *end != '\0' || !known || bytes > kMost) {
    throw UsageError(flag + " needs a number of " + bare_unit + ", or a size such as 4GB or 512MiB, not \"" +
                     OneLine(text) + "\".");
  }
  return std::to_string(std::llround(bytes));
}

uint64_t ServerMemoryOf(const std::string& text) {
  const double bytes =
      IsNumber(text) ? 1e6 * std::strtod(text.c_str(), nullptr) : std::stod(BytesOf("--memory", text, "MB"));
  if (bytes >= 1e6 && bytes <= 1e15) return static_cast<uint64_t>(bytes);
  throw UsageError("--memory needs from 1 MB to 1,000 TB, not " + OneLine(text) + ". A bare number is in MB.");
}

std::string ObjectOf(const std::string& flag, const std::string& text) {
  // What arrived is shown, since a shell may have taken its quotes.
  const std::string wanted =
      flag + R"( needs a JSON object, such as '{"name": "value"}', not ')" + OneLine(text) + "'.";
  CheckedText(flag, text);
  try {
    if (Json::Parse(text, "That", 1).is_object()) return text;
  } catch (const Failure& failure) {
    throw UsageError(wanted + " " + failure.what());
  }
  throw UsageError(wanted);
}

NamedPath NamedPathOf(const std::string& word, const std::string& wanted) {
  const size_t equals = os::Exists(word) ? std::string::npos : word.find('=');
  if (word.empty() || equals == 0 || equals == word.size() - 1) {
    throw UsageError(wanted + ", not \"" + OneLine(word) + "\".");
  }
  if (equals == std::string::npos) return {word, std::nullopt};
  return {word.substr(equals + 1), word.substr(0, equals)};
}

}  // namespace lodger::app
