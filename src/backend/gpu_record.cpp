#include "backend/gpu_record.h"

#include <array>
#include <span>

#include "base/error.h"
#include "base/hasher.h"
#include "platform/file.h"
#include "platform/system.h"

namespace lodger {

// Lists the checksums of the sources that a verdict depends on. The build makes it.
std::span<const std::byte> GpuSourceSums(size_t index);

namespace {

constexpr std::string_view kVerdictSuffix = ".verdict";
constexpr std::string_view kMarkerSuffix = ".trying";
constexpr uint64_t kMaxVerdictBytes = 16384;

// The reason follows, and then another line break.
std::string HeadOfVerdict(KeptVerdict::Kind kind) {
  constexpr std::array<std::string_view, 4> kWords = {"none", "passed", "failed", "crashed"};
  return Concat("lodger verdict 1\n", kWords[kind], "\n");
}

std::vector<std::string> NamesIn(const std::string& folder) {
  try {
    return StatusOf(folder) ? ListFolder(folder) : std::vector<std::string>();
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

GpuRecord::GpuRecord(std::optional<std::string> folder, std::string_view label, std::string_view subject)
    : folder_(std::move(folder)) {
  if (folder_) name_ = Concat(label, "-", Hasher().Add(GpuSourceSums(0)).Add(subject).Hex().substr(0, 16));
}

std::string GpuRecord::PathOf(std::string_view suffix) const {
  return JoinPath(folder_.value_or(""), Concat(name_, suffix));
}

KeptVerdict GpuRecord::ReadVerdict() const {
  const std::string text = ReadFileOrEmpty(PathOf(kVerdictSuffix), kMaxVerdictBytes);
  for (const KeptVerdict::Kind kind : {KeptVerdict::kPassed, KeptVerdict::kFailed, KeptVerdict::kCrashed}) {
    const std::string head = HeadOfVerdict(kind);
    if (text.starts_with(head) && text.size() > head.size() && text.ends_with('\n')) {
      return {kind, text.substr(head.size(), text.size() - head.size() - 1)};
    }
  }
  return {};
}

KeptVerdict GpuRecord::Read() {
  if (!folder_) return {};
  std::vector<std::string> abandoned;
  for (const std::string& name : NamesIn(*folder_)) {
    if (!name.starts_with(name_) || !name.ends_with(kMarkerSuffix)) continue;
    if (std::string path = JoinPath(*folder_, name); CrashMarker::IsAbandoned(path))
      abandoned.push_back(std::move(path));
  }
  // After the markers, since another process writes the verdict before it removes them.
  KeptVerdict verdict = ReadVerdict();
  if (abandoned.empty()) return verdict;
  verdict = {verdict.kind == KeptVerdict::kPassed ? KeptVerdict::kNone : KeptVerdict::kCrashed};
  Write(verdict);
  for (const std::string& path : abandoned) {
    if (!trouble_.empty() || !RemoveFile(path)) stuck_marker_ = path;
  }
  return verdict;
}

std::unique_ptr<CrashMarker> GpuRecord::Mark(bool durable) {
  if (!folder_) return nullptr;
  try {
    MakeFolders(*folder_);
    return std::make_unique<CrashMarker>(PathOf(Concat(".", RandomSeed(), kMarkerSuffix)), durable);
  } catch (const Error& error) {
    trouble_ = error.what();
    return nullptr;
  }
}

void GpuRecord::Write(const KeptVerdict& verdict) {
  if (!folder_) return;
  try {
    const std::string text = Concat(HeadOfVerdict(verdict.kind), verdict.reason, "\n");
    AtomicFile file(PathOf(kVerdictSuffix));
    file.Append(std::as_bytes(std::span(text)));
    file.Commit();
  } catch (const Error& error) {
    if (trouble_.empty()) trouble_ = error.what();
  }
}

std::string GpuRecord::HowToRetry() const {
  if (!folder_ || (!trouble_.empty() && stuck_marker_.empty())) return "";
  return Concat(" To try it again, delete ", trouble_.empty() ? PathOf(kVerdictSuffix) : stuck_marker_, ".");
}

}  // namespace lodger
