#include "os/http.h"

#include "common/text.h"

namespace lodger::app::os {

std::string HttpResponse::Header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

void HttpResponse::AddLine(std::string_view line) {
  if (line.starts_with("HTTP/")) {  // a proxy's answer may come before the server's
    *this = {static_cast<int>(ParseInteger(line.substr(line.find(' ') + 1, 3)).value_or(0))};
  } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
    headers[Lowercase(line.substr(0, colon))] = Trimmed(line.substr(colon + 1));
  }
}

}  // namespace lodger::app::os
