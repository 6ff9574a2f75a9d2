// A download from the hub, with no socket: its commit, its listing, the choice of files, and their contents. The part
// "name" names the model. The answers come in turn from the parts "N.head", a status line and headers, and "N.json".
#include <filesystem>

#include "common/text.h"
#include "fuzz/target.h"
#include "hub/remote.h"
#include "hub/settings.h"
#include "os/process.h"

namespace lodger::fuzz {
namespace {

constexpr std::string_view kHub = "https://hub.invalid";

struct Script {
  const Bundle* input = nullptr;
  int answers = 0;
};
Script script;  // the client has no argument that could carry it

void RequireDiscreet(const std::string& url, const std::vector<std::string>& headers) {
  const std::string lower = app::Lowercase(url) + "/";
  Require(lower.starts_with("https:"), "only encrypted requests, and none to " + url);
  const bool is_hub = lower.starts_with(kHub) && std::string_view("/?#").find(lower[kHub.size()]) != std::string::npos;
  for (const std::string& header : headers) {
    Require(is_hub || !header.starts_with("Authorization"), "the token goes only to the hub, and not to " + url);
  }
}

std::string Contents(app::hub::Remote& remote, const std::string& commit, const app::hub::RepositoryFile& file) {
  const std::filesystem::path path = std::filesystem::path("folder" / std::filesystem::path(file.path));
  Require(path.lexically_normal().string().starts_with("folder/"), "a path within the folder, not " + file.path);
  std::string bytes;
  remote.Download(commit, file, 0, [&](uint64_t offset, std::string_view piece) {
    if (piece.empty()) return;
    Require(offset == 0 || offset == bytes.size(), "pieces follow on from each other, or start again");
    bytes.resize(offset);
    bytes += piece;
  });
  Require(bytes.size() == file.size, "a file arrives with its listed size");
  return bytes;
}

void Pull(const app::hub::Name& name) {
  app::hub::Remote remote(name.repository);
  const std::string commit = remote.LatestCommit();
  const app::hub::Listing listing = remote.List(commit);
  const auto read = [&](const app::hub::RepositoryFile& file) { return Contents(remote, commit, file); };
  const auto need = static_cast<app::hub::Need>(name.repository.size() % 3);
  for (const auto& file : Select(listing, /*partial=*/name.repository[0] == 'p', name, need, read).files) read(file);
}

}  // namespace

void UseHub(const Bundle& input) {
  script = {&input};
  const std::optional<app::hub::Name> name = app::hub::ParseName(input.Text("name"));
  if (!name) Fail(ErrorCode::kInvalidArgument, "That is no name of a model.");
  try {
    Pull(*name);
  } catch (const app::Failure& failure) {
    Fail(ErrorCode::kInvalidArgument, failure.what());
  }
}

}  // namespace lodger::fuzz

// In place of the environment, the clock and the system's HTTP client.
namespace lodger::app {

std::string hub::Endpoint() { return std::string(fuzz::kHub); }
std::string hub::Token() { return "sesame"; }
int hub::TimeoutSeconds() { return 1; }
void os::Sleep(std::chrono::milliseconds duration) {
  fuzz::Require(duration <= std::chrono::minutes(1), "the hub cannot make us wait for over a minute");
}

os::HttpClient::HttpClient(int timeout_seconds) : timeout_seconds_(timeout_seconds), session_(&fuzz::script) {}
os::HttpClient::~HttpClient() { *static_cast<fuzz::Script*>(session_) = {}; }

os::HttpResponse os::HttpClient::Get(const std::string& url, const std::vector<std::string>& headers,
                                     const Receiver& receive) {
  fuzz::RequireDiscreet(url, headers);
  fuzz::Script& script = *static_cast<fuzz::Script*>(session_);
  const std::string number = std::to_string(script.answers++);
  const std::string* head = script.input->Find(number + ".head");
  if (head == nullptr) throw NetworkError(Concat("No answer came in ", timeout_seconds_, " s."), /*may_pass=*/true);
  HttpResponse response;
  for (const std::string& line : Split(*head, '\n')) response.AddLine(line);
  if (response.status / 100 == 3) response.redirect = response.Header("location");
  const std::string body = script.input->Text(number + ".json");
  for (size_t at = 0; at < body.size(); at += 100) receive(response, std::string_view(body).substr(at, 100));
  return response;
}

}  // namespace lodger::app
