#include "os/windows/url.h"

#include <algorithm>
#include <charconv>

#include "common/text.h"
#include "os/http.h"
#include "os/process.h"

namespace lodger::app::os {
namespace {

std::string PercentDecoded(std::string_view text) {
  std::string out;
  for (size_t at = 0; at < text.size(); ++at) {
    uint8_t byte = 0;
    const bool escape = text[at] == '%' && at + 2 < text.size() &&
                        std::from_chars(&text[at + 1], &text[at + 1] + 2, byte, 16).ptr == &text[at + 1] + 2;
    out += escape ? static_cast<char>(byte) : text[at];
    if (escape) at += 2;
  }
  return out;
}

// Each entry is "*", or a host with all its subdomains.
bool IsExempt(const std::string& host) {
  return std::ranges::any_of(Split(Lowercase(Environment("NO_PROXY")), ','), [&](const std::string& entry) {
    std::string name(Trimmed(entry));
    if (name.starts_with('.')) name.erase(0, 1);
    return name == "*" || host == name || host == "[" + name + "]" || (!name.empty() && host.ends_with("." + name));
  });
}

}  // namespace

std::optional<Url> Url::Parse(std::string_view text) {
  text = text.substr(0, text.find('#'));
  const size_t mark = text.find("://");
  Url url = {Lowercase(text.substr(0, mark))};
  if (mark == std::string_view::npos || (url.scheme != "http" && url.scheme != "https")) return std::nullopt;
  text.remove_prefix(mark + 3);
  std::string_view authority = text.substr(0, text.find_first_of("/?"));
  url.target = text.substr(authority.size());
  if (!url.target.starts_with('/')) url.target.insert(0, "/");

  if (const size_t at = authority.rfind('@'); at != std::string_view::npos) {
    const size_t colon = std::min(authority.find(':'), at);
    url.user = PercentDecoded(authority.substr(0, colon));
    if (colon < at) url.password = PercentDecoded(authority.substr(colon + 1, at - colon - 1));
    authority.remove_prefix(at + 1);
  }
  const size_t colon = authority.ends_with(']') ? std::string_view::npos : authority.rfind(':');
  url.host = Lowercase(authority.substr(0, colon));
  const int64_t usual_port = url.scheme == "https" ? 443 : 80;
  const int64_t port =
      colon == std::string_view::npos ? usual_port : ParseInteger(authority.substr(colon + 1)).value_or(0);
  if (url.host.empty() || port < 1 || port > 65535) return std::nullopt;
  url.port = static_cast<int>(port);
  return url;
}

std::string Resolve(const std::string& url, const std::string& location) {
  const size_t special = location.find_first_of(":/?#");
  if (special != std::string::npos && location[special] == ':') return location;
  const size_t authority = url.find("//");
  if (location.starts_with("//")) return url.substr(0, authority) + location;
  const std::string origin = url.substr(0, url.find_first_of("/?#", authority + 2));
  if (location.starts_with('/')) return origin + location;
  const std::string path = url.substr(0, url.find_first_of("?#"));
  if (location.starts_with('?')) return path + location;
  return (path == origin ? origin : path.substr(0, path.rfind('/'))) + "/" + location;
}

// Windows does not tell letter cases apart in the names of variables.
ProxyChoice ChooseProxy(const Url& url) {
  if (IsExempt(url.host)) return {true};
  for (const std::string variable : {url.scheme == "https" ? "HTTPS_PROXY" : "HTTP_PROXY", "ALL_PROXY"}) {
    const std::string value = Environment(variable);
    if (value.empty()) continue;
    const std::optional<Url> proxy = Url::Parse(value.find("://") == std::string::npos ? "http://" + value : value);
    if (proxy && proxy->scheme == "http") return {false, proxy};
    throw NetworkError(variable + " must have the form http://[USER:PASSWORD@]HOST:PORT, because Windows's client " +
                           "can use neither SOCKS nor TLS to reach a proxy.",
                       false);
  }
  return {};
}

}  // namespace lodger::app::os
