// The only file that sees cpp-httplib. It binds, parses and frames. The threads and the deadlines are ours, because
// its own let a few slow clients hold every thread.
#include "server/http.h"

#define CPPHTTPLIB_LISTEN_BACKLOG 1024
#include <httplib.h>

#include <system_error>
#include <thread>

#include "common/failure.h"
#include "common/text.h"
#include "server/api_error.h"
#include "server/connections.h"

namespace lodger::app::server {
namespace {

namespace sockets = httplib::detail;
using std::chrono::microseconds;

// On Windows a wait does not end when another thread shuts the socket down.
constexpr microseconds kLongestWait{500'000};
constexpr std::chrono::seconds kLinger{2};
constexpr microseconds kAcceptWait{100'000};
constexpr microseconds kAcceptPause{5'000};

#ifdef _WIN32
constexpr int kShutWrites = SD_SEND;
constexpr int kAddressOption = SO_EXCLUSIVEADDRUSE;
int LastSocketError() { return WSAGetLastError(); }
#else
constexpr int kShutWrites = SHUT_WR;
constexpr int kAddressOption = SO_REUSEADDR;
int LastSocketError() { return errno; }
#endif

// A socket whose reads end at a deadline, however the bytes trickle in.
class TimedSocket final : public httplib::Stream {
 public:
  TimedSocket(socket_t handle, Clock::duration patience) : socket_(handle), patience_(patience) {
    sockets::set_nonblocking(socket_, true);
    httplib::set_socket_opt(socket_, IPPROTO_TCP, TCP_NODELAY, 1);
  }
  TimedSocket(const TimedSocket&) = delete;
  TimedSocket& operator=(const TimedSocket&) = delete;
  ~TimedSocket() override { sockets::close_socket(socket_); }

  void ReadFor(Clock::duration time) { read_deadline_ = Clock::now() + time; }
  void WriteFor(Clock::duration time) { write_deadline_ = Clock::now() + time; }
  bool too_late() const { return Clock::now() >= read_deadline_; }

  void Drop() {
    dropped_ = true;
    sockets::shutdown_socket(socket_);
  }

  // Closing on unread bytes would reset the connection, and the client could lose the response that says why.
  void Linger() {
    shutdown(socket_, kShutWrites);
    ReadFor(kLinger);
    while (Refill()) unread_ = {};
  }

  bool is_readable() const override { return !unread_.empty(); }
  bool wait_readable() const override { return is_readable() || Wait(sockets::select_read, read_deadline_); }
  bool is_peer_alive() const override { return !dropped_ && sockets::is_socket_alive(socket_); }

  bool wait_writable() const override {
    return Wait(sockets::select_write, std::min(write_deadline_, Clock::now() + patience_));
  }

  ssize_t read(char* data, size_t size) override {
    if (unread_.empty() && !Refill()) return -1;
    size = unread_.copy(data, size);
    unread_.remove_prefix(size);
    return static_cast<ssize_t>(size);
  }

  ssize_t write(const char* data, size_t size) override {
    return wait_writable() ? sockets::send_socket(socket_, data, std::min(size, buffer_.size()), 0) : -1;
  }

  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  socket_t socket() const override { return socket_; }
  time_t duration() const override { return 0; }

 private:
  bool Wait(ssize_t (*ready)(socket_t, time_t, time_t), Clock::time_point deadline) const {
    while (!dropped_) {
      const auto left = std::chrono::ceil<microseconds>(deadline - Clock::now());
      if (left.count() <= 0) break;
      if (const ssize_t found = ready(socket_, 0, std::min(left, kLongestWait).count())) return found > 0;
    }
    return false;
  }

  bool Refill() {
    if (!Wait(sockets::select_read, read_deadline_)) return false;
    const ssize_t size = sockets::read_socket(socket_, buffer_.data(), buffer_.size(), 0);
    if (size > 0) unread_ = {buffer_.data(), static_cast<size_t>(size)};
    return size > 0;
  }

  socket_t socket_;
  Clock::duration patience_;
  Clock::time_point read_deadline_;
  Clock::time_point write_deadline_;
  std::atomic<bool> dropped_ = false;
  std::array<char, 16384> buffer_;
  std::string_view unread_;
};

struct Shared {
  HttpLimits limits;
  HttpServer::Handler handler;
  std::atomic<size_t> body_bytes = 0;
  std::atomic<bool> closing = false;
};

// Each connection is a cpp-httplib server of its own, which is how a handler knows its socket.
class Session final : public Connection, private httplib::Server, private Exchange {
 public:
  Session(socket_t handle, Shared& shared) : shared_(shared), socket_(handle, shared.limits.transfer) {
    svr_sock_ = handle;  // without one, it would take itself for stopped and cut streams off
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() override { ForgetBody(); }

  void Serve() override {
    Configure();
    for (bool last = false; !last;) {
      socket_.ReadFor(shared_.limits.idle);
      if (!socket_.wait_readable()) return;
      Enter(Phase::kListening);
      socket_.ReadFor(shared_.limits.transfer);
      socket_.WriteFor(shared_.limits.whole_reply);
      const auto prepare = [this](httplib::Request& request) { Prepare(request); };
      if (!process_request(socket_, "", 0, "", 0, false, last, prepare)) return;
      ForgetBody();
      Enter(Phase::kListening);
      last = last || must_close_ || shared_.closing;
    }
    socket_.Linger();
  }

  void Drop() override { socket_.Drop(); }

 private:
  void Configure() {
    set_keep_alive_timeout(std::chrono::duration_cast<std::chrono::seconds>(shared_.limits.idle).count());
    set_payload_max_length(2 * shared_.limits.body_bytes);  // ours comes first
    set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      if (request.method == "POST") return HandlerResponse::Unhandled;
      Answer(response);
      return HandlerResponse::Handled;
    });
    Post("/:any", [this](const httplib::Request&, httplib::Response& response, const httplib::ContentReader& reader) {
      reader_ = &reader;
      Answer(response);
    });
    set_error_handler([this](const httplib::Request&, httplib::Response& response) {
      if (response.body.empty()) response.set_content(ErrorJson(Api::kOpenAi, Unreadable()), "application/json");
      must_close_ = true;
      socket_.ReadFor({});
    });
  }

  // Every POST takes the one route, whose pattern needs no std::regex, and every body is read as plain bytes.
  void Prepare(httplib::Request& request) {
    request_ = &request;
    path_ = std::exchange(request.path, "/post");
    request.ranges.clear();
    request.headers.erase("Content-Type");
    request.headers.erase("Upgrade");
  }

  void Answer(httplib::Response& out) {
    Response response = shared_.handler(*this);
    out.status = response.status;
    for (const auto& [name, value] : response.headers) out.set_header(name, value);
    if (!response.stream) {
      if (!response.body.empty()) out.set_content(std::move(response.body), response.content_type);
      return Enter(Phase::kAnswering);
    }
    const auto provide = [stream = std::move(response.stream)](size_t /*offset*/, httplib::DataSink& sink) {
      stream([&](std::string_view bytes) { return bytes.empty() || sink.write(bytes.data(), bytes.size()); });
      sink.done();
      return true;
    };
    // HTTP/1.0, which nginx speaks unless told otherwise, has no chunks.
    must_close_ = request_->version == "HTTP/1.0";
    if (must_close_) {
      out.set_content_provider(response.content_type, provide);
    } else {
      out.set_chunked_content_provider(response.content_type, provide);
    }
  }

  ApiError Unreadable() const {
    if (socket_.too_late()) return {408, "The request took too long to arrive."};
    return {400, "The request is not well-formed HTTP/1.1, is cut short, or has over 100 headers or one over 8 KiB."};
  }

  static ApiError NoRoom() { return {503, "The server holds too many large requests. Try again shortly."}; }

  // False if all the bodies together are then over their limit.
  bool Count(size_t bytes) {
    body_bytes_ += bytes;
    return (shared_.body_bytes += bytes) <= shared_.limits.all_body_bytes;
  }

  void CountAsBody(size_t bytes) override {
    if (!Count(bytes)) throw NoRoom();
  }

  void ForgetBody() { shared_.body_bytes -= std::exchange(body_bytes_, 0); }

  const std::string& method() const override { return request_->method; }
  const std::string& path() const override { return path_; }
  bool ClientLeft() const override { return !socket_.is_peer_alive(); }

  std::optional<std::string> Header(const char* name) const override {
    return request_->has_header(name) ? std::optional(request_->get_header_value(name)) : std::nullopt;
  }

  std::string ReadBody() override {
    if (Lowercase(Header("Content-Encoding").value_or("identity")) != "identity") {
      throw ApiError(415, "A compressed body is not supported. Send it with no Content-Encoding.");
    }
    const HttpLimits& limits = shared_.limits;
    std::string body;
    bool too_large = request_->get_header_value_u64("Content-Length") > limits.body_bytes;
    bool no_room = false;
    const bool whole = !too_large && (*reader_)([&](const char* data, size_t size) {
      no_room = !Count(size);
      too_large = body.append(data, size).size() > limits.body_bytes;
      return !no_room && !too_large;
    });
    if (too_large)
      throw ApiError(413, "The request's body is over the limit of " + Grouped(limits.body_bytes) + " bytes.");
    if (no_room) throw NoRoom();
    if (!whole) throw Unreadable();
    Enter(Phase::kWorking);
    return body;
  }

  Shared& shared_;
  TimedSocket socket_;
  const httplib::Request* request_ = nullptr;
  const httplib::ContentReader* reader_ = nullptr;
  std::string path_;
  size_t body_bytes_ = 0;
  bool must_close_ = false;
};

}  // namespace

std::string AsHeaderArrives(const std::string& text) { return httplib::decode_path_component(text); }

class HttpServer::Listener final : private httplib::Server {
 public:
  Listener(const std::string& host, int port, const HttpLimits& limits)
      : shared_{limits}, connections_(limits.connections) {
    // The default, SO_REUSEPORT, would let a second server take half of this one's requests.
    set_socket_options([](socket_t handle) { httplib::set_socket_opt(handle, SOL_SOCKET, kAddressOption, 1); });
    std::string reason = "the address is not known";
    set_error_logger([&](const httplib::Error& /*error*/, const httplib::Request* /*request*/) {
      reason = Trimmed(std::system_category().message(LastSocketError()));
    });
    port_ = port == 0 ? bind_to_any_port(host) : (bind_to_port(host, port) ? port : -1);
    set_error_logger(nullptr);
    if (port_ >= 0) return;
    throw Failure("Cannot listen on " + OneLine(host) + ", port " + std::to_string(port) + ": " + reason +
                  ". Choose another --port or --host.");
  }
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;

  ~Listener() override {
    shared_.closing = true;
    if (thread_.joinable()) thread_.join();
    sockets::close_socket(svr_sock_);
    connections_.Finish();
  }

  int port() const { return port_; }

  void Start(HttpServer::Handler handler) {
    shared_.handler = std::move(handler);
    sockets::set_nonblocking(svr_sock_, true);
    thread_ = std::thread([this] {
      while (!shared_.closing) {
        if (sockets::select_read(svr_sock_, 0, kAcceptWait.count()) != 0) Accept();
      }
    });
  }

 private:
  // cpp-httplib's own loop closes the port for good on a passing error, such as a client that has already left.
  void Accept() {
    const socket_t handle = accept(svr_sock_, nullptr, nullptr);
    if (handle == INVALID_SOCKET) {
      if (errno == EMFILE) connections_.DropSlowest();
      return std::this_thread::sleep_for(kAcceptPause);
    }
    try {
      connections_.Add(std::make_unique<Session>(handle, shared_));
    } catch (const std::bad_alloc&) {
      // This client is lost, and the server goes on.
    }
  }

  Shared shared_;
  Connections connections_;
  int port_ = -1;
  std::thread thread_;
};

HttpServer::HttpServer(const std::string& host, int port, const HttpLimits& limits)
    : listener_(std::make_unique<Listener>(host, port, limits)) {}

HttpServer::~HttpServer() = default;

int HttpServer::port() const { return listener_->port(); }
void HttpServer::Start(Handler handler) { listener_->Start(std::move(handler)); }

}  // namespace lodger::app::server
