// One HTTP request at a time, through the system's own client and its proxy and certificate settings.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "common/failure.h"

namespace lodger::app::os {

// The server could not be reached, or the connection broke.
class NetworkError : public Failure {
 public:
  NetworkError(const std::string& message, bool may_pass) : Failure(message), may_pass_(may_pass) {}
  // Whether another try could succeed.
  bool may_pass() const { return may_pass_; }

 private:
  bool may_pass_;
};

struct HttpResponse {
  int status = 0;
  std::map<std::string, std::string> headers;  // names in lower case
  std::string redirect;                        // an absolute URL, or empty

  std::string Header(const std::string& name) const;
  // Takes in the status line or a header.
  void AddLine(std::string_view line);
};

class HttpClient {
 public:
  // Called with each piece of the body, and with an empty one about every second while nothing arrives. It may throw.
  using Receiver = std::function<void(const HttpResponse&, std::string_view piece)>;

  // A connection that is silent for `timeout_seconds` counts as broken.
  explicit HttpClient(int timeout_seconds);
  HttpClient(const HttpClient&) = delete;
  HttpClient& operator=(const HttpClient&) = delete;
  ~HttpClient();

  // Follows no redirect. Each header is "Name: value". Throws NetworkError or Interrupted.
  HttpResponse Get(const std::string& url, const std::vector<std::string>& headers, const Receiver& receive);

 private:
  int timeout_seconds_;
  void* session_;
};

}  // namespace lodger::app::os
