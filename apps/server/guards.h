// Who may call: the checks of Host, Origin and the API key.
#pragma once

#include <string>
#include <vector>

#include "server/http.h"

namespace lodger::app::server {

bool IsLoopback(const std::string& host);

// Each check throws ApiError.
class Guards {
 public:
  // "*" among `hosts` or `origins` allows any. An empty key is none. Throws UsageError.
  Guards(const std::vector<std::string>& hosts, const std::vector<std::string>& origins, const std::string& key);

  // A web page can point a name of its own at this machine, so only known names and bare addresses pass.
  void CheckHost(const Exchange& exchange) const;
  // Gives the value for Access-Control-Allow-Origin, which is empty unless the request is from an allowed other site.
  std::string CheckOrigin(const Exchange& exchange) const;
  void CheckKey(const Exchange& exchange) const;

 private:
  std::vector<std::string> hosts_;
  std::vector<std::string> origins_;
  std::string key_;
};

}  // namespace lodger::app::server
