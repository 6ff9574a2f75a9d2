#include "hub/remote.h"

#include <algorithm>
#include <utility>

#include "common/json.h"
#include "common/output.h"
#include "common/text.h"
#include "hub/settings.h"
#include "lodger/lodger.h"
#include "os/process.h"

namespace lodger::app::hub {
namespace {

using std::chrono::milliseconds;

constexpr int kMaxTries = 4;
constexpr milliseconds kFirstPause{250};
constexpr int64_t kMaxRetryAfterSeconds = 60;
constexpr int kMaxRedirects = 10;
constexpr int kMaxListingPages = 100;
constexpr size_t kMaxAnswerBytes = size_t{64} << 20;

class Busy : public os::NetworkError {
 public:
  Busy(const std::string& message, milliseconds wait) : NetworkError(message, true), wait_(wait) {}
  milliseconds wait() const { return wait_; }

 private:
  milliseconds wait_;
};

// "https://host:port". The rest of a URL may be signed.
std::string Origin(const std::string& url) {
  return Lowercase(url.substr(0, url.find_first_of("/?#", url.find("://") + 3)));
}

// For messages, which people paste into reports.
std::string WithoutPassword(std::string url) {
  const size_t start = url.find("://") + 3;
  if (const size_t at = Origin(url).rfind('@'); at != std::string::npos && at >= start)
    url.erase(start, at + 1 - start);
  return OneLine(url);
}

std::string ShownOrigin(const std::string& url) { return WithoutPassword(Origin(url)); }

std::string PercentEncoded(std::string_view path) {
  std::string out;
  for (const uint8_t c : path) {
    if (((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || (c >= '-' && c <= '9') || c == '_') {
      out += static_cast<char>(c);
    } else {
      out += {'%', "0123456789ABCDEF"[c >> 4], "0123456789ABCDEF"[c & 15]};
    }
  }
  return out;
}

// From `<URL>; rel="next"`.
std::string NextPage(const std::string& links) {
  const size_t end = links.rfind('>', links.find("rel=\"next\""));
  const size_t start = links.rfind('<', end);
  if (links.find("rel=\"next\"") == std::string::npos || end == std::string::npos || start >= end) return "";
  return links.substr(start + 1, end - start - 1);
}

// A try that got further than any before, as `reached` tells, does not count.
void Retry(const std::function<void()>& attempt, const uint64_t& reached) {
  uint64_t furthest = reached;
  for (int tries = 1;; ++tries) {
    try {
      attempt();
      return;
    } catch (const os::NetworkError& error) {
      if (reached > furthest) tries = 1;
      furthest = std::max(furthest, reached);
      if (!error.may_pass() || tries == kMaxTries) throw;
      const auto* busy = dynamic_cast<const Busy*>(&error);
      if (tries == 1) Note(std::string(error.what()) + " Trying again.");
      os::Sleep(std::max(kFirstPause * (1 << (tries - 1)), busy != nullptr ? busy->wait() : milliseconds(0)));
    }
  }
}

}  // namespace

Remote::Remote(std::string repository)
    : repository_(std::move(repository)), endpoint_(Endpoint()), token_(Token()), http_(TimeoutSeconds()) {}

std::string Remote::LatestCommit() {
  std::string text;
  GetText(endpoint_ + "/api/models/" + repository_ + "/revision/main", text);
  const std::string source = "The answer of " + ShownOrigin(endpoint_) + " about " + repository_;
  std::string commit = Json::Parse(text, source, 1)["sha"].Text();
  if (!IsHash(commit, 40)) throw Failure(source + " names no commit. Check HF_ENDPOINT.");
  return commit;
}

Listing Remote::List(const std::string& commit) {
  const std::string source = "The list of the files of " + repository_;
  Listing listing;
  std::string url = endpoint_ + "/api/models/" + repository_ + "/tree/" + commit + "?recursive=true&expand=false";
  for (int page = 0; !url.empty(); ++page) {
    if (page == kMaxListingPages) throw Failure(source + " has more than " + Grouped(kMaxListingPages) + " pages.");
    std::string text;
    url = NextPage(GetText(url, text).Header("link"));
    for (const Json& entry : Json::Parse(text, source).Items()) {
      if (entry["type"].Text() != "file" || !IsSafePath(entry["path"].Text())) continue;
      listing.push_back({entry["path"].Text(), entry["size"].Count(), entry["oid"].Text(), entry["lfs"]["oid"].Text()});
    }
  }
  return listing;
}

void Remote::Download(const std::string& commit, const RepositoryFile& file, uint64_t offset, const Sink& sink) {
  const std::string url = endpoint_ + "/" + repository_ + "/resolve/" + commit + "/" + PercentEncoded(file.path);
  const auto attempt = [&] {
    if (offset == file.size) return;
    bool started = false;
    Get(url, offset, [&](const os::HttpResponse& response, std::string_view piece) {
      if (!piece.empty() && !std::exchange(started, true)) {
        if (response.status != 206) {
          offset = 0;
        } else if (!response.Header("content-range").starts_with("bytes " + std::to_string(offset) + "-")) {
          offset = 0;
          throw os::NetworkError("The server sent the wrong part of " + OneLine(file.path) + ".", true);
        }
      }
      if (piece.size() > file.size - offset) {
        throw Failure("The server sent more than the " + Grouped(file.size) + " bytes that " + OneLine(file.path) +
                      " should have. Check HF_ENDPOINT and your proxy.");
      }
      sink(offset, piece);
      offset += piece.size();
    });
    if (offset < file.size) throw os::NetworkError("The download of " + OneLine(file.path) + " ended early.", true);
  };
  Retry(attempt, offset);
}

os::HttpResponse Remote::Get(std::string url, uint64_t offset, const os::HttpClient::Receiver& receive) {
  const auto is_success = [](const os::HttpResponse& response) { return response.status / 100 == 2; };
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    if (endpoint_.starts_with("https:") && !Origin(url).starts_with("https:")) {
      throw Failure("The hub pointed to " + ShownOrigin(url) + ", which is not encrypted, so it was not asked.");
    }
    std::vector<std::string> headers = {std::string("User-Agent: lodger/") + lodger_version()};
    if (offset > 0) headers.push_back("Range: bytes=" + std::to_string(offset) + "-");
    if (!token_.empty() && Origin(url) == Origin(endpoint_)) headers.push_back("Authorization: Bearer " + token_);
    os::HttpResponse response;
    try {
      response = http_.Get(url, headers, [&](const os::HttpResponse& so_far, std::string_view piece) {
        receive(so_far, is_success(so_far) ? piece : "");
      });
    } catch (const os::NetworkError& error) {
      throw os::NetworkError("Cannot download from " + ShownOrigin(url) + ": " + error.what(), error.may_pass());
    }
    if (is_success(response)) return response;
    if (response.redirect.empty()) FailWithStatus(response, url);
    url = response.redirect;
  }
  throw Failure(ShownOrigin(endpoint_) + " redirected more than " + Grouped(kMaxRedirects) +
                " times. Check HF_ENDPOINT.");
}

os::HttpResponse Remote::GetText(const std::string& url, std::string& text) {
  os::HttpResponse response;
  const auto attempt = [&] {
    text.clear();
    response = Get(url, 0, [&](const os::HttpResponse&, std::string_view piece) {
      text += piece;
      if (text.size() > kMaxAnswerBytes) throw Failure("The hub's answer about " + repository_ + " is over 64 MiB.");
    });
  };
  Retry(attempt, 0);
  return response;
}

void Remote::FailWithStatus(const os::HttpResponse& response, const std::string& url) const {
  const int status = response.status;
  const std::string message = response.Header("x-error-message");
  const std::string answer =
      ShownOrigin(url) + " answered " + std::to_string(status) + (message.empty() ? "" : ": " + OneLine(message));
  if (status == 408 || status == 429 || status >= 500) {
    const int64_t seconds = ParseInteger(response.Header("retry-after")).value_or(0);
    throw Busy(answer + ".", std::chrono::seconds(std::clamp<int64_t>(seconds, 0, kMaxRetryAfterSeconds)));
  }
  const std::string log_in = token_.empty() ? "set HF_TOKEN" : "check that your token (HF_TOKEN) may read it";
  if (response.Header("x-error-code") == "GatedRepo") {
    throw Failure(repository_ + " is gated. Accept its terms at " + WithoutPassword(endpoint_) + "/" + repository_ +
                  ", and " + log_in + ".");
  }
  if (status == 401 || status == 403 || status == 404) {
    throw Failure(repository_ + " was not found on the hub, or is not open to you (" + answer +
                  "). Check the spelling; if it is private or gated, " + log_in + ".");
  }
  throw Failure("Cannot download " + repository_ + ": " + answer + ".");
}

}  // namespace lodger::app::hub
