// What libcurl does by itself and WinHTTP leaves to its caller: reading URLs, and the proxy variables.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace lodger::app::os {

struct Url {
  std::string scheme;  // in lower case, like the host
  std::string user;    // decoded, like the password
  std::string password;
  std::string host;  // an IPv6 address keeps its brackets
  int port = 0;
  std::string target;  // the path and the query

  // Nothing unless it is an http or https URL.
  static std::optional<Url> Parse(std::string_view text);
};

// Where a Location header in the answer to `url` leads.
std::string Resolve(const std::string& url, const std::string& location);

struct ProxyChoice {
  bool direct = false;       // NO_PROXY names the host
  std::optional<Url> proxy;  // with neither, the system's settings decide
};

// Throws NetworkError if a variable names a proxy that cannot be used.
ProxyChoice ChooseProxy(const Url& url);

}  // namespace lodger::app::os
