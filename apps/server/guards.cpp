#include "server/guards.h"

#include <algorithm>

#include "common/failure.h"
#include "common/text.h"
#include "server/api_error.h"
#include "server/fields.h"

namespace lodger::app::server {
namespace {

bool HasOnly(std::string_view text, std::string_view letters) {
  return !text.empty() && text.find_first_not_of(letters) == std::string_view::npos;
}

bool IsVisibleAscii(std::string_view text) {
  return std::all_of(text.begin(), text.end(), [](char c) { return c > ' ' && c <= '~'; });
}

// No name in the DNS ends in a number.
bool IsAddress(std::string_view name) {
  if (name.starts_with('[') && name.ends_with(']'))
    return HasOnly(name.substr(1, name.size() - 2), "0123456789abcdef:.");
  return HasOnly(name, "0123456789.");
}

std::string WithoutPort(const std::string& authority) {
  const size_t colon = authority.rfind(':');
  const bool has_port = colon != std::string::npos && HasOnly(authority.substr(colon + 1), "0123456789");
  return Lowercase(has_port ? authority.substr(0, colon) : authority);
}

// Its time depends on the length of `given` alone.
bool IsKey(std::string_view given, std::string_view key) {
  volatile size_t difference = given.size() ^ key.size();
  for (size_t i = 0; i < given.size(); ++i) {
    difference = difference | static_cast<unsigned char>(given[i] ^ key[i % key.size()]);
  }
  return difference == 0;
}

}  // namespace

bool IsLoopback(const std::string& host) {
  return Lowercase(host) == "localhost" || host == "::1" || (host.starts_with("127.") && IsAddress(host));
}

Guards::Guards(const std::vector<std::string>& hosts, const std::vector<std::string>& origins, const std::string& key)
    : hosts_{"localhost"}, key_(AsHeaderArrives(key)) {
  if (!IsVisibleAscii(key)) {
    throw UsageError("The API key travels in a header, so it can hold only ASCII letters, digits and punctuation.");
  }
  for (const std::string& host : hosts) {
    if (host != "*" && host.find_first_of("/*,") != std::string::npos) {
      throw UsageError("--allow-host needs one name, such as chat.example.com, or *, not " + Quoted(host) + ".");
    }
    hosts_.push_back(WithoutPort(host));
  }
  for (const std::string& typed : origins) {
    const std::string origin = Lowercase(typed.ends_with('/') ? typed.substr(0, typed.size() - 1) : typed);
    const size_t scheme = origin.find("://");
    const bool sound = scheme != std::string::npos && origin.find_first_of("/*,", scheme + 3) == std::string::npos;
    if (origin != "*" && !(sound && IsVisibleAscii(origin))) {
      throw UsageError("--allow-origin needs one origin, such as http://localhost:3000, or *, not " + Quoted(typed) +
                       ".");
    }
    origins_.push_back(origin);
  }
}

void Guards::CheckHost(const Exchange& exchange) const {
  const std::string name = WithoutPort(exchange.Header("Host").value_or("localhost"));  // browsers always send one
  const auto matches = [&](const std::string& known) { return known == name || known == "*"; };
  if (IsAddress(name) || std::any_of(hosts_.begin(), hosts_.end(), matches)) return;
  throw ApiError(403, "The Host " + Quoted(name) + " is not one of this server's names. Add it with --allow-host.");
}

std::string Guards::CheckOrigin(const Exchange& exchange) const {
  const std::optional<std::string> header = exchange.Header("Origin");
  if (!header) return "";
  const std::string origin = Lowercase(*header);
  for (const std::string& known : origins_) {
    if (known == origin || known == "*") return known;
  }
  const std::string host = Lowercase(exchange.Header("Host").value_or(""));
  if (origin == "http://" + host || origin == "https://" + host) return "";
  throw ApiError(403,
                 "Pages of the Origin " + Quoted(origin) + " may not call this server. Add it with --allow-origin.");
}

void Guards::CheckKey(const Exchange& exchange) const {
  if (key_.empty()) return;
  constexpr std::string_view kScheme = "bearer ";
  const std::string authorization = exchange.Header("Authorization").value_or("");
  const bool is_bearer = Lowercase(authorization.substr(0, kScheme.size())) == kScheme;
  if (is_bearer && IsKey(Trimmed(std::string_view(authorization).substr(kScheme.size())), key_)) return;
  if (IsKey(exchange.Header("X-Api-Key").value_or(""), key_)) return;
  throw ApiError(401, R"(The API key is missing or wrong. Send it as "Authorization: Bearer KEY" or "X-Api-Key: KEY".)",
                 "", "invalid_api_key");
}

}  // namespace lodger::app::server
