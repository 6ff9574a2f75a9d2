#include "hub/settings.h"

#include <algorithm>
#include <initializer_list>

#include "common/failure.h"
#include "common/text.h"
#include "common/text_file.h"
#include "os/files.h"
#include "os/process.h"

namespace lodger::app::hub {
namespace {

constexpr uint64_t kMaxTokenFileBytes = 65536;

std::string FirstSet(std::initializer_list<const char*> variables) {
  for (const char* variable : variables) {
    if (std::string value = os::Environment(variable); !value.empty()) return value;
  }
  return "";
}

bool IsTrue(const std::string& value) {
  const std::string lower = Lowercase(value);
  return lower == "1" || lower == "on" || lower == "yes" || lower == "true";
}

// Fills in "~", "$NAME", "${NAME}" and Windows's "%NAME%", which reach us as they are from .env files and service
// definitions.
std::string Expanded(std::string path) {
  constexpr const char* kWord = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  if (path.substr(0, path.find_first_of(os::kSeparators)) == "~") path.replace(0, 1, os::HomeFolder());
  for (size_t at = path.find('$'); at != std::string::npos; at = path.find('$', at + 1)) {
    const size_t braces = path[at + 1] == '{' ? 1 : 0;
    const size_t start = at + 1 + braces;
    const size_t end = std::min(path.find_first_not_of(kWord, start), path.size());
    const std::string value = os::Environment(path.substr(start, end - start));
    if (value.empty() || (braces != 0 && path[end] != '}')) continue;
    path.replace(at, end + braces - at, value);
    at += value.size() - 1;
  }
  return os::WithPercentVariables(path);
}

std::string Home() {
  if (const std::string home = FirstSet({"HF_HOME"}); !home.empty()) return Expanded(home);
  const std::string caches = FirstSet({"XDG_CACHE_HOME"});
  return Expanded((caches.empty() ? "~/.cache" : caches) + "/huggingface");
}

}  // namespace

std::string CacheFolder() {
  const std::string folder = FirstSet({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"});
  return os::WithSystemSeparators(folder.empty() ? Home() + "/hub" : Expanded(folder));
}

std::string Endpoint() {
  std::string endpoint = FirstSet({"HF_ENDPOINT"});
  if (endpoint.empty()) return "https://huggingface.co";
  if (!endpoint.starts_with("https://") && !endpoint.starts_with("http://")) {
    throw Failure("HF_ENDPOINT is \"" + OneLine(endpoint) + "\", but must start with https:// or http://.");
  }
  while (endpoint.ends_with('/')) endpoint.pop_back();
  return endpoint;
}

std::string Token() {
  if (IsTrue(FirstSet({"HF_HUB_DISABLE_IMPLICIT_TOKEN"}))) return "";
  std::string token = FirstSet({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  if (token.empty()) {
    std::string path = Expanded(FirstSet({"HF_TOKEN_PATH"}));
    if (path.empty()) path = Home() + "/token";
    if (os::FileSize(path)) token = CleanTextFile(os::ReadFile(path, kMaxTokenFileBytes), path);
  }
  std::erase_if(token, [](uint8_t c) { return c <= ' '; });  // a line end would start another header
  return token;
}

bool IsOffline() { return IsTrue(FirstSet({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"})); }

int TimeoutSeconds() {
  const std::string text = FirstSet({"HF_HUB_DOWNLOAD_TIMEOUT"});
  const int64_t seconds = text.empty() ? 30 : ParseInteger(text).value_or(0);
  if (seconds < 1) throw Failure("HF_HUB_DOWNLOAD_TIMEOUT is \"" + OneLine(text) + "\", but must be whole seconds.");
  return static_cast<int>(std::min<int64_t>(seconds, 86400));
}

}  // namespace lodger::app::hub
