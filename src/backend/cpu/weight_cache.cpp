#include "backend/cpu/weight_cache.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <vector>

#include "base/error.h"
#include "platform/system.h"

namespace lodger::cpu {
namespace {

constexpr std::string_view kPackSuffix = ".pack";
constexpr std::string_view kSeenSuffix = ".seen";
constexpr std::string_view kMark = "lodger pack 1\n";
constexpr size_t kTrailerBytes = kMark.size() + Hasher::kDigits;
constexpr uint64_t kSpareDiskBytes = uint64_t{256} << 20;  // a cache must not be what fills a disk
constexpr std::chrono::minutes kAbandonedAfter{2};         // a living writer touches its file many times a second
constexpr size_t kReadBytes = size_t{32} << 20;

std::span<const std::byte> BytesOf(const std::string& text) { return std::as_bytes(std::span(text)); }

std::string_view TrailerOf(const MappedFile& pack) {
  return {reinterpret_cast<const char*>(pack.bytes().last(kTrailerBytes).data()), kTrailerBytes};
}

std::string SeenText(const std::string& content, const FileStatus& pack) {
  return Concat(content, " ", pack.serial, " ", pack.modified_ns, " ", BootId());
}

std::string ReadSeen(const std::string& path) { return ReadFileOrEmpty(path, 256); }

// So that reading from a slow disk can be cancelled.
template <class Visit>
void InSlices(std::span<const std::byte> bytes, Progress& progress, Visit visit) {
  for (size_t at = 0; at < bytes.size(); at += kReadBytes) {
    progress.Report(progress.fraction());
    visit(bytes.subspan(at, std::min(kReadBytes, bytes.size() - at)));
  }
}

bool StartsWithKey(std::string_view text) { return text.find_first_not_of("0123456789abcdef") == Hasher::kDigits; }

// A pack, and the files that lead to it.
struct Holding {
  uint64_t bytes = 0;
  int64_t used_ns = 0;
  std::vector<std::string> paths;
};

// By content key. It removes what writers that died left behind, and adds what living ones have written to `pending`.
std::map<std::string, Holding> Survey(const std::string& folder, uint64_t& pending) {
  const std::chrono::nanoseconds abandoned = (std::chrono::system_clock::now() - kAbandonedAfter).time_since_epoch();
  std::map<std::string, Holding> holdings;
  for (const std::string& name : ListFolder(folder)) {
    const std::string path = JoinPath(folder, name);
    const std::optional<FileStatus> status = StartsWithKey(name) ? StatusOf(path) : std::nullopt;
    if (!status) continue;
    const std::string_view suffix = std::string_view(name).substr(Hasher::kDigits);
    if (suffix == kPackSuffix || suffix == kSeenSuffix) {
      Holding& holding = holdings[(suffix == kPackSuffix ? name : ReadSeen(path)).substr(0, Hasher::kDigits)];
      if (suffix == kPackSuffix) holding.bytes = status->size;
      holding.used_ns = std::max(holding.used_ns, status->modified_ns);
      holding.paths.push_back(path);
    } else if (suffix.ends_with(AtomicFile::kSuffix) &&
               (status->modified_ns > abandoned.count() || !RemoveFile(path))) {
      pending += status->size;
    }
  }
  return holdings;
}

}  // namespace

CacheEntry::CacheEntry(CacheSettings settings, std::string identity, uint64_t size, Progress& progress)
    : settings_(std::move(settings)), identity_(std::move(identity)), size_(size), progress_(progress) {}

std::string CacheEntry::path() const { return JoinPath(settings_.folder, Concat(content_, kPackSuffix)); }
std::string CacheEntry::SeenPath() const { return JoinPath(settings_.folder, Concat(identity_, kSeenSuffix)); }

std::unique_ptr<MappedFile> CacheEntry::Map() const {
  std::unique_ptr<MappedFile> pack;
  try {
    pack = std::make_unique<MappedFile>(path());
  } catch (const Error&) {
    return nullptr;  // a pack that is missing or unreadable is written again
  }
  if (pack->bytes().size() != size_ + kTrailerBytes || !TrailerOf(*pack).starts_with(kMark)) return nullptr;
  InSlices(pack->bytes(), progress_, [&](auto slice) { pack->Populate(slice); });
  return pack;
}

std::unique_ptr<MappedFile> CacheEntry::Verify(std::unique_ptr<MappedFile> pack) const {
  if (!pack) return nullptr;
  Hasher checksum;
  InSlices(pack->bytes().first(size_), progress_, [&](auto slice) { checksum.Add(slice); });
  if (!TrailerOf(*pack).ends_with(checksum.Hex())) return nullptr;
  Remember(pack->status());
  return pack;
}

std::unique_ptr<MappedFile> CacheEntry::FindByIdentity() {
  const std::string seen = identity_.empty() ? "" : ReadSeen(SeenPath());
  if (!StartsWithKey(seen)) return nullptr;
  content_ = seen.substr(0, Hasher::kDigits);
  std::unique_ptr<MappedFile> pack = Map();
  if (pack && !BootId().empty() && seen == SeenText(content_, pack->status())) {
    Touch(SeenPath());
    return pack;
  }
  return Verify(std::move(pack));
}

std::unique_ptr<MappedFile> CacheEntry::FindByContent(std::string content) {
  content_ = std::move(content);
  return Verify(Map());
}

void CacheEntry::Remember(const FileStatus& pack) const {
  if (identity_.empty()) return;
  try {
    AtomicFile seen(SeenPath());
    seen.Append(BytesOf(SeenText(content_, pack)));
    seen.CommitUnsynced();
  } catch (const Error&) {
    // In a read-only folder the pack still serves; each start has to check it first.
  }
}

// Removes the packs that were used least recently, until this one fits the cap and the disk has `disk_bytes` free. If
// that cannot be, it removes none.
void CacheEntry::MakeRoom(uint64_t disk_bytes) const {
  uint64_t total = size_ + kTrailerBytes;
  std::map<std::string, Holding> others = Survey(settings_.folder, total);
  others.erase(content_);
  std::vector<const Holding*> holdings;
  uint64_t held = 0;
  for (const auto& [content, holding] : others) {
    held += holding.bytes;
    holdings.push_back(&holding);
  }
  if (total > settings_.max_bytes) {
    Fail(ErrorCode::kLimit, "With those that other processes are writing they take ", Grouped(total),
         " bytes, and LODGER_CACHE_SIZE allows ", Grouped(settings_.max_bytes), ".");
  }
  uint64_t free = FreeBytes(settings_.folder);
  if (free + held < disk_bytes) {
    Fail(ErrorCode::kIo, "They take ", Grouped(size_), " bytes, and the disk of ", settings_.folder, " has only ",
         Grouped(free), " free.");
  }
  std::ranges::sort(holdings, {}, &Holding::used_ns);
  for (const Holding* holding : holdings) {
    if (total + held <= settings_.max_bytes && free >= disk_bytes && holding->bytes > 0) continue;
    for (const std::string& file : holding->paths) RemoveFile(file);
    held -= holding->bytes;
    free += holding->bytes;
  }
}

void CacheEntry::BeginWriting() {
  if (size_ + kTrailerBytes > settings_.max_bytes) {
    Fail(ErrorCode::kLimit, "They take ", Grouped(size_ + kTrailerBytes), " bytes, and LODGER_CACHE_SIZE allows ",
         Grouped(settings_.max_bytes), ".");
  }
  MakeFolders(settings_.folder);
  MakeRoom(size_ + kSpareDiskBytes);
  writer_.emplace(path());
}

void CacheEntry::Write(std::span<const std::byte> bytes) {
  checksum_.Add(bytes);
  writer_->Append(bytes);
}

std::unique_ptr<MappedFile> CacheEntry::FinishWriting() {
  writer_->Append(BytesOf(Concat(kMark, checksum_.Hex())));
  auto pack = std::make_unique<MappedFile>(writer_->temporary_path());
  writer_->CommitUnsynced();
  writer_.reset();
  Remember(pack->status());
  try {
    MakeRoom(0);  // others may have written meanwhile
  } catch (const Error&) {
    // Whoever finishes last makes the room.
  }
  pack->Populate(pack->bytes());
  return pack;
}

}  // namespace lodger::cpu
