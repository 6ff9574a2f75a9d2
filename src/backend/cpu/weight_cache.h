// Packed weights on disk, so that a later start maps them and does no work. Everything in it can be deleted.
//
// <content>.pack holds the packed bytes and then a trailer: a mark with the format's version, and their checksum.
// <identity>.seen lets a start skip hashing. Its name is a hash of what the file system says of the model's files. It
// holds the content key, and the pack's identity and the system's boot when the pack was last found whole. Its time is
// the pack's last use.
//
// Files appear by renaming and are never changed, so processes need no locks. Nothing waits for the disk; instead, a
// pack's checksum is checked again after each boot.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/hasher.h"
#include "base/progress.h"
#include "platform/file.h"

namespace lodger::cpu {

struct CacheSettings {
  std::string folder;
  uint64_t max_bytes = 0;
};

// One model's entry. Its methods throw kIo and the like when the folder cannot be used.
class CacheEntry {
 public:
  // `identity` is empty if the model's files cannot be recognised again without reading them.
  CacheEntry(CacheSettings settings, std::string identity, uint64_t size, Progress& progress);

  // Each gives null unless a whole pack is there. The packed bytes come first in the file.
  std::unique_ptr<MappedFile> FindByIdentity();
  std::unique_ptr<MappedFile> FindByContent(std::string content);

  // After FindByContent: makes room, takes the bytes in order, and maps them.
  void BeginWriting();
  void Write(std::span<const std::byte> bytes);
  std::unique_ptr<MappedFile> FinishWriting();

  std::string path() const;

 private:
  std::unique_ptr<MappedFile> Map() const;
  std::string SeenPath() const;
  void Remember(const FileStatus& pack) const;
  // Gives the pack back, and remembers it, if its checksum holds.
  std::unique_ptr<MappedFile> Verify(std::unique_ptr<MappedFile> pack) const;
  void MakeRoom(uint64_t disk_bytes) const;

  CacheSettings settings_;
  std::string identity_;
  std::string content_;
  uint64_t size_;
  Progress& progress_;
  std::optional<AtomicFile> writer_;
  Hasher checksum_;
};

}  // namespace lodger::cpu
