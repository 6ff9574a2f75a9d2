// One repository on the hub.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "hub/repository.h"
#include "os/http.h"

namespace lodger::app::hub {

// Every call tries again after a failure that may pass, and throws os::NetworkError if the hub stays out of reach.
class Remote {
 public:
  explicit Remote(std::string repository);

  // Of the main branch.
  std::string LatestCommit();
  // Leaves out files whose paths could leave the cache.
  Listing List(const std::string& commit);

  // Gets the bytes of a file at an offset. That goes back to 0 if the server cannot resume; otherwise pieces follow on
  // from each other. An empty piece only says that time is passing.
  using Sink = std::function<void(uint64_t offset, std::string_view piece)>;
  // Returns when the sink has had everything from `offset` to the file's size.
  void Download(const std::string& commit, const RepositoryFile& file, uint64_t offset, const Sink& sink);

 private:
  // Follows redirects, and throws unless the answer is a success. `receive` sees only the body of a success.
  os::HttpResponse Get(std::string url, uint64_t offset, const os::HttpClient::Receiver& receive);
  os::HttpResponse GetText(const std::string& url, std::string& text);
  [[noreturn]] void FailWithStatus(const os::HttpResponse& response, const std::string& url) const;

  std::string repository_;
  std::string endpoint_;
  std::string token_;
  os::HttpClient http_;
};

}  // namespace lodger::app::hub
