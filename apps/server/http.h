// An HTTP/1.1 server. cpp-httplib stays behind this header, for it takes many seconds to compile.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace lodger::app::server {

using Clock = std::chrono::steady_clock;

// One request, valid until its response has been sent.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual const std::string& method() const = 0;
  virtual const std::string& path() const = 0;
  virtual std::optional<std::string> Header(const char* name) const = 0;
  // Of a POST. Nothing is read until this is called. Throws ApiError.
  virtual std::string ReadBody() = 0;
  // Adds to what the body takes of HttpLimits::all_body_bytes. Throws ApiError.
  virtual void CountAsBody(size_t bytes) = 0;
  virtual bool ClientLeft() const = 0;
};

// What Exchange::Header gives for a value that is sent as `text`: cpp-httplib decodes each %XX in it.
std::string AsHeaderArrives(const std::string& text);

struct Response {
  // False once the client takes no more.
  using Send = std::function<bool(std::string_view)>;

  int status = 200;
  std::string content_type = "application/json";
  std::string body;
  std::function<void(const Send&)> stream;  // if set, it sends the body, and does not throw
  std::vector<std::pair<std::string, std::string>> headers;
};

struct HttpLimits {
  size_t connections = 0;
  size_t body_bytes = 0;
  size_t all_body_bytes = 0;      // of the requests in progress together
  Clock::duration idle{};         // between requests
  Clock::duration transfer{};     // for a request to arrive, and for a client to take more of its response
  Clock::duration whole_reply{};  // from a request's first byte to its response's last
};

class HttpServer {
 public:
  using Handler = std::function<Response(Exchange&)>;

  // Takes the port, or any free one for 0. Throws Failure.
  HttpServer(const std::string& host, int port, const HttpLimits& limits);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  // Closes the port and the idle connections, and waits for the responses that are on their way.
  ~HttpServer();

  int port() const;
  // Calls `handler` on a thread for each connection.
  void Start(Handler handler);

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace lodger::app::server
