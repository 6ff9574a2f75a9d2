// libcurl is opened at run time, so it costs nothing at start and is needed only to download. The numbers below are
// part of its stable ABI.
#include <algorithm>
#include <array>
#include <cstdint>
#include <exception>
#include <memory>

#include "common/text.h"
#include "os/http.h"
#include "os/process.h"

namespace lodger::app::os {
namespace {

enum Option {
  kLowSpeedLimit = 19,
  kLowSpeedTime = 20,
  kNoProgress = 43,
  kConnectTimeout = 78,
  kBufferSize = 98,
  kNoSignal = 99,
  kProtocols = 181,
  kWriteData = 10001,
  kUrl = 10002,
  kProxy = 10004,
  kErrorBuffer = 10010,
  kHttpHeader = 10023,
  kHeaderData = 10029,
  kProgressData = 10057,
  kCaInfo = 10065,
  kCaPath = 10097,
  kWriteFunction = 20011,
  kHeaderFunction = 20079,
  kProgressFunction = 20219,
};

constexpr int kInfoRedirectUrl = 0x100000 + 31;
constexpr long kHttpAndHttps = 3;
constexpr size_t kErrorBytes = 256;
constexpr int kUntrustedCertificate = 60;
// An unsupported protocol, a malformed URL, an untrusted certificate and an unreadable certificate file.
constexpr std::array kLastingErrors = {1, 3, kUntrustedCertificate, 77};

struct Curl {
  void* (*init)();
  void (*reset)(void*);
  int (*setopt)(void*, int, ...);
  int (*perform)(void*);
  int (*getinfo)(void*, int, ...);
  void (*cleanup)(void*);
  const char* (*describe)(int);
  void* (*append)(void*, const char*);
  void (*free_list)(void*);
};

Curl OpenCurl() {
  void* library = nullptr;
  for (const char* name : {"libcurl.so.4", "libcurl-gnutls.so.4", "libcurl.so", "libcurl.4.dylib"}) {
    if (library == nullptr) library = OpenLibrary(name);
  }
  const auto bind = [&]<class Function>(Function& function, const char* name) {
    function = library != nullptr ? reinterpret_cast<Function>(FindSymbol(library, name)) : nullptr;
    if (function != nullptr) return;
    throw NetworkError(
        "Downloading needs libcurl, and no usable libcurl.so.4 was found. Install your system's curl package, or "
        "download the model another way and give its path.",
        false);
  };
  Curl curl = {};
  bind(curl.init, "curl_easy_init");
  bind(curl.reset, "curl_easy_reset");
  bind(curl.setopt, "curl_easy_setopt");
  bind(curl.perform, "curl_easy_perform");
  bind(curl.getinfo, "curl_easy_getinfo");
  bind(curl.cleanup, "curl_easy_cleanup");
  bind(curl.describe, "curl_easy_strerror");
  bind(curl.append, "curl_slist_append");
  bind(curl.free_list, "curl_slist_free_all");
  return curl;
}

const Curl& TheCurl() {
  static const Curl curl = OpenCurl();
  return curl;
}

struct Transfer {
  const HttpClient::Receiver* receive;
  HttpResponse response;
  std::exception_ptr error;

  // An exception must not pass through libcurl's frames.
  template <class Work>
  bool Guard(const Work& work) noexcept {
    try {
      ThrowIfInterrupted();
      work();
    } catch (...) {
      error = std::current_exception();
    }
    return !error;
  }
};

size_t OnHeader(char* data, size_t /*one*/, size_t size, Transfer* transfer) {
  const bool fine = transfer->Guard([&] { transfer->response.AddLine({data, size}); });
  return fine ? size : 0;
}

size_t OnBody(char* data, size_t /*one*/, size_t size, Transfer* transfer) {
  return transfer->Guard([&] { (*transfer->receive)(transfer->response, {data, size}); }) ? size : 0;
}

int OnTick(Transfer* transfer, int64_t, int64_t, int64_t, int64_t) {
  return transfer->Guard([&] { (*transfer->receive)(transfer->response, {}); }) ? 0 : 1;
}

// libcurl reads the proxy variables itself, but for HTTP_PROXY in capitals, and none of the certificate variables.
void ApplyEnvironment(const Curl& curl, void* session, const std::string& url) {
  const auto apply = [&](Option option, const char* variable) {
    const std::string value = Environment(variable);
    if (!value.empty()) curl.setopt(session, option, value.c_str());
  };
  for (const char* variable : {"CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"}) apply(kCaInfo, variable);
  apply(kCaPath, "SSL_CERT_DIR");
  if (url.starts_with("http:") && Environment("http_proxy").empty()) apply(kProxy, "HTTP_PROXY");
}

}  // namespace

HttpClient::HttpClient(int timeout_seconds) : timeout_seconds_(timeout_seconds), session_(TheCurl().init()) {
  if (session_ == nullptr) throw NetworkError("libcurl could not start.", false);
}

HttpClient::~HttpClient() { TheCurl().cleanup(session_); }

HttpResponse HttpClient::Get(const std::string& url, const std::vector<std::string>& headers, const Receiver& receive) {
  const Curl& curl = TheCurl();
  std::unique_ptr<void, void (*)(void*)> list(nullptr, curl.free_list);
  for (const std::string& header : headers) list.reset(curl.append(list.release(), header.c_str()));
  Transfer transfer = {&receive};
  std::array<char, kErrorBytes> reason{};

  curl.reset(session_);
  curl.setopt(session_, kUrl, url.c_str());
  curl.setopt(session_, kHttpHeader, list.get());
  curl.setopt(session_, kProtocols, kHttpAndHttps);
  curl.setopt(session_, kNoSignal, 1L);
  curl.setopt(session_, kNoProgress, 0L);
  curl.setopt(session_, kBufferSize, 256L << 10);
  curl.setopt(session_, kConnectTimeout, long{timeout_seconds_});
  curl.setopt(session_, kLowSpeedTime, long{timeout_seconds_});
  curl.setopt(session_, kLowSpeedLimit, 1L);
  curl.setopt(session_, kErrorBuffer, reason.data());
  curl.setopt(session_, kHeaderFunction, OnHeader);
  curl.setopt(session_, kWriteFunction, OnBody);
  curl.setopt(session_, kProgressFunction, OnTick);
  for (const Option data : {kHeaderData, kWriteData, kProgressData}) curl.setopt(session_, data, &transfer);
  ApplyEnvironment(curl, session_, url);

  const int code = curl.perform(session_);
  const char* redirect = nullptr;
  if (curl.getinfo(session_, kInfoRedirectUrl, &redirect) == 0 && redirect != nullptr) {
    transfer.response.redirect = redirect;
  }
  curl.reset(session_);  // it must not keep pointers into this frame
  if (transfer.error) std::rethrow_exception(transfer.error);
  if (code == 0) return transfer.response;
  throw NetworkError(
      OneLine(reason[0] != 0 ? reason.data() : curl.describe(code)) + "." +
          (code == kUntrustedCertificate ? " If your network has its own certificates, set SSL_CERT_FILE." : ""),
      std::find(kLastingErrors.begin(), kLastingErrors.end(), code) == kLastingErrors.end());
}

}  // namespace lodger::app::os
