// The way from a request to its route, past the guards, and from an error to its response.
#pragma once

#include <memory>
#include <string>

#include "server/call.h"
#include "server/guards.h"
#include "server/http.h"

namespace lodger::app::server {

class Service {
 public:
  Service(Guards guards, Workload& workload);

  // Any number of threads may call it.
  Response Answer(Exchange& exchange) const;

 private:
  Response Route(Exchange& exchange, const std::shared_ptr<Call>& call) const;
  std::string ModelJson(Api api, const ServedModel& model, const std::string& id) const;
  std::string ModelList(Api api) const;

  Guards guards_;
  Workload& workload_;
  std::string start_time_;
};

}  // namespace lodger::app::server
