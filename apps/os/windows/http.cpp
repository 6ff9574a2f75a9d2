// WinHTTP is opened at run time, so it costs nothing at start. It is used asynchronously, because only then may a
// request be given up half-way.
#include "os/http.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <map>
#include <memory>

#include "common/text.h"
#include "os/process.h"
#include "os/windows/url.h"
#include "os/windows/win32.h"

// It needs windows.h first.
#include <winhttp.h>

namespace lodger::app::os {
namespace {

struct WinHttp {
  template <class Function>
  Function* Bind(const char* name) const {
    void* function = library != nullptr ? FindSymbol(library, name) : nullptr;
    if (function != nullptr) return reinterpret_cast<Function*>(function);
    throw NetworkError(
        "Downloading needs Windows's winhttp.dll, which could not be loaded. Repair Windows with `sfc /scannow`, or "
        "download the model another way and give its path.",
        false);
  }

  void* library = OpenLibrary("winhttp.dll");
  // NOLINTNEXTLINE(bugprone-macro-parentheses)
#define LODGER_BIND(member, name) decltype(name)* member = Bind<decltype(name)>(#name)
  LODGER_BIND(open, WinHttpOpen);
  LODGER_BIND(connect, WinHttpConnect);
  LODGER_BIND(open_request, WinHttpOpenRequest);
  LODGER_BIND(set_option, WinHttpSetOption);
  LODGER_BIND(set_timeouts, WinHttpSetTimeouts);
  LODGER_BIND(set_credentials, WinHttpSetCredentials);
  LODGER_BIND(set_callback, WinHttpSetStatusCallback);
  LODGER_BIND(send, WinHttpSendRequest);
  LODGER_BIND(receive, WinHttpReceiveResponse);
  LODGER_BIND(query_headers, WinHttpQueryHeaders);
  LODGER_BIND(query_available, WinHttpQueryDataAvailable);
  LODGER_BIND(read, WinHttpReadData);
  LODGER_BIND(close, WinHttpCloseHandle);
#undef LODGER_BIND
};

const WinHttp& Api() {
  static const WinHttp api;
  return api;
}

[[noreturn]] void FailRequest(DWORD error) {
  if (error == ERROR_WINHTTP_SECURE_FAILURE || error == ERROR_WINHTTP_SECURE_INVALID_CA ||
      error == ERROR_WINHTTP_SECURE_CERT_CN_INVALID || error == ERROR_WINHTTP_SECURE_CERT_DATE_INVALID ||
      error == ERROR_WINHTTP_SECURE_INVALID_CERT || error == ERROR_WINHTTP_SECURE_CHANNEL_ERROR) {
    throw NetworkError("Windows found the connection insecure (Windows error " + std::to_string(error) +
                           "). Check the computer's date. If your network has its own certificates, add them to "
                           "Windows's certificate store; SSL_CERT_FILE is not read.",
                       false);
  }
  throw NetworkError(ErrorText(error, static_cast<HMODULE>(Api().library)) + ".", error != ERROR_WINHTTP_INVALID_URL);
}

template <class Result>
Result Checked(Result result) {
  if (!result) FailRequest(GetLastError());
  return result;
}

struct InternetCloser {
  void operator()(HINTERNET handle) const { Api().close(handle); }
};
using Internet = std::unique_ptr<void, InternetCloser>;

// By proxy. Each keeps its connections open for the next request.
using Sessions = std::map<std::string, Internet>;

HINTERNET SessionFor(Sessions& sessions, const ProxyChoice& choice) {
  const std::string proxy = choice.proxy ? choice.proxy->host + ":" + std::to_string(choice.proxy->port) : "";
  Internet& session = sessions[choice.direct ? "direct" : proxy];
  if (session) return session.get();
  const DWORD access = choice.proxy    ? WINHTTP_ACCESS_TYPE_NAMED_PROXY
                       : choice.direct ? WINHTTP_ACCESS_TYPE_NO_PROXY
                                       : WINHTTP_ACCESS_TYPE_AUTOMATIC_PROXY;
  const std::wstring name = Utf16Of(proxy);
  session.reset(
      Checked(Api().open(nullptr, access, choice.proxy ? name.c_str() : nullptr, nullptr, WINHTTP_FLAG_ASYNC)));
  return session.get();
}

// What WinHTTP's threads write to. They may do so after a request is given up, so their last call deletes it.
struct Mailbox {
  Mailbox() = default;
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;
  ~Mailbox() { CloseHandle(finished); }

  static void CALLBACK OnStatus(HINTERNET /*request*/, DWORD_PTR context, DWORD status, void* detail, DWORD size) {
    auto* box = reinterpret_cast<Mailbox*>(context);
    if (status == WINHTTP_CALLBACK_STATUS_HANDLE_CLOSING) delete box;
    if (box == nullptr || (status & WINHTTP_CALLBACK_FLAG_ALL_COMPLETIONS) == 0) return;
    if (status == WINHTTP_CALLBACK_STATUS_REQUEST_ERROR)
      box->error = static_cast<WINHTTP_ASYNC_RESULT*>(detail)->dwError;
    box->count = status == WINHTTP_CALLBACK_STATUS_DATA_AVAILABLE ? *static_cast<DWORD*>(detail) : size;
    SetEvent(box->finished);
  }

  HANDLE finished = CreateEventW(nullptr, FALSE, FALSE, nullptr);
  DWORD error = 0;
  DWORD count = 0;
  std::wstring headers;
  std::array<char, 256 << 10> body;
};

class Exchange {
 public:
  Exchange(HINTERNET session, const Url& url, int timeout_seconds, const HttpClient::Receiver& receive)
      : timeout_seconds_(timeout_seconds), receive_(receive) {
    const WinHttp& api = Api();
    connection_.reset(Checked(api.connect(session, Utf16Of(url.host).c_str(), url.port, 0)));
    const DWORD flags = WINHTTP_FLAG_ESCAPE_DISABLE | WINHTTP_FLAG_ESCAPE_DISABLE_QUERY |
                        (url.scheme == "https" ? WINHTTP_FLAG_SECURE : 0);
    request_.reset(Checked(
        api.open_request(connection_.get(), L"GET", Utf16Of(url.target).c_str(), nullptr, nullptr, nullptr, flags)));
    for (DWORD feature : {WINHTTP_DISABLE_REDIRECTS, WINHTTP_DISABLE_COOKIES}) {
      Checked(api.set_option(request_.get(), WINHTTP_OPTION_DISABLE_FEATURE, &feature, sizeof feature));
    }
    const int later_ms = (timeout_seconds + 1) * 1000;  // so that Await's limit is the one that acts
    api.set_timeouts(request_.get(), later_ms, later_ms, later_ms, later_ms);

    auto box = std::make_unique<Mailbox>();
    box_ = box.get();
    Checked(api.set_option(request_.get(), WINHTTP_OPTION_CONTEXT_VALUE, static_cast<void*>(&box_), sizeof(void*)));
    constexpr DWORD kEvents = WINHTTP_CALLBACK_FLAG_ALL_COMPLETIONS | WINHTTP_CALLBACK_FLAG_HANDLES;
    Checked(api.set_callback(request_.get(), Mailbox::OnStatus, kEvents, 0) != WINHTTP_INVALID_STATUS_CALLBACK);
    box_ = box.release();
  }

  void LogIn(DWORD target, const Url& url) const {
    if (url.user.empty()) return;
    Checked(Api().set_credentials(request_.get(), target, WINHTTP_AUTH_SCHEME_BASIC, Utf16Of(url.user).c_str(),
                                  Utf16Of(url.password).c_str(), nullptr));
  }

  HttpResponse Run(const std::vector<std::string>& headers) {
    box_->headers = Utf16Of(Join(headers, "\r\n"));
    Await(Api().send(request_.get(), headers.empty() ? nullptr : box_->headers.c_str(), box_->headers.size(), nullptr,
                     0, 0, reinterpret_cast<DWORD_PTR>(box_)));
    Await(Api().receive(request_.get(), nullptr));
    ReadHeaders();
    // A read would wait until its buffer is full, and lose what it has if the connection breaks meanwhile.
    int64_t received = 0;
    while (const DWORD available = Await(Api().query_available(request_.get(), nullptr))) {
      const DWORD wanted = std::min<size_t>(available, box_->body.size());
      const DWORD size = Await(Api().read(request_.get(), box_->body.data(), wanted, nullptr));
      if (size == 0) break;
      receive_(response_, {box_->body.data(), size});
      received += size;
    }
    if (received < ParseInteger(response_.Header("content-length")).value_or(0)) {
      throw NetworkError("The connection closed before the answer was complete.", true);
    }
    return response_;
  }

 private:
  // Waits for the step that was just started, and gives its count of bytes.
  DWORD Await(BOOL started) const {
    constexpr DWORD kSliceMs = 50;
    Checked(started);
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(timeout_seconds_);
    ThrowIfInterrupted();
    while (WaitForSingleObject(box_->finished, kSliceMs) != WAIT_OBJECT_0) {
      ThrowIfInterrupted();
      receive_(response_, {});
      if (std::chrono::steady_clock::now() < deadline) continue;
      throw NetworkError("Nothing arrived for " + std::to_string(timeout_seconds_) + " s.", true);
    }
    if (box_->error != 0) FailRequest(box_->error);
    return box_->count;
  }

  void ReadHeaders() {
    const auto query = [&](wchar_t* text, DWORD& bytes) {
      return Api().query_headers(request_.get(), WINHTTP_QUERY_RAW_HEADERS_CRLF, nullptr, text, &bytes, nullptr);
    };
    DWORD bytes = 0;
    query(nullptr, bytes);
    std::wstring text(bytes / sizeof(wchar_t), 0);
    Checked(query(text.data(), bytes));
    for (const std::string& line : Split(Utf8Of({text.data(), bytes / sizeof(wchar_t)}), '\n')) response_.AddLine(line);
  }

  int timeout_seconds_;
  const HttpClient::Receiver& receive_;
  Internet connection_;
  Internet request_;
  Mailbox* box_ = nullptr;
  HttpResponse response_;
};

}  // namespace

HttpClient::HttpClient(int timeout_seconds) : timeout_seconds_(timeout_seconds), session_(nullptr) {
  Api();
  session_ = new Sessions;
}

HttpClient::~HttpClient() { delete static_cast<Sessions*>(session_); }

HttpResponse HttpClient::Get(const std::string& url, const std::vector<std::string>& headers, const Receiver& receive) {
  const std::optional<Url> parts = Url::Parse(url);
  if (!parts) throw NetworkError("That is not a valid http or https address.", false);
  const ProxyChoice choice = ChooseProxy(*parts);
  Exchange exchange(SessionFor(*static_cast<Sessions*>(session_), choice), *parts, timeout_seconds_, receive);
  exchange.LogIn(WINHTTP_AUTH_TARGET_SERVER, *parts);
  if (choice.proxy) exchange.LogIn(WINHTTP_AUTH_TARGET_PROXY, *choice.proxy);
  HttpResponse response = exchange.Run(headers);
  if (response.status == 407) {
    throw NetworkError("The proxy wants a password. Set HTTPS_PROXY to http://USER:PASSWORD@HOST:PORT.", false);
  }
  const std::string location = response.Header("location");
  if (response.status / 100 == 3 && !location.empty()) response.redirect = Resolve(url, location);
  return response;
}

}  // namespace lodger::app::os
