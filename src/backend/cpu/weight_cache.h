// Packed weights on disk, so that a later start maps them and does no work. Everything in it can be deleted.
//
// <content>.pack holds the packed bytes and then a trailer: a mark with the format's version, and their checksum.
// <identity>.seen lets a start skip hashing. Its name is a hash of what the file system says of the model's files, and
// it holds the content key and what the file system said of the pack when that was last found whole. Its time is the
// pack's last use.
//
// Files appear by renaming and are never changed, so processes need no locks.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <thread>

#include "backend/cpu/hasher.h"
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
  CacheEntry(CacheSettings settings, std::string identity, uint64_t size);
  CacheEntry(const CacheEntry&) = delete;
  CacheEntry& operator=(const CacheEntry&) = delete;
  ~CacheEntry();  // waits until a written pack is safely on disk

  // Each gives null unless a whole pack is there. The packed bytes come first in the file.
  std::unique_ptr<MappedFile> FindByIdentity();
  std::unique_ptr<MappedFile> FindByContent(std::string content);

  // After FindByContent: makes room, takes the bytes in order, and maps them. The pack is named, in the background,
  // once the disk has it.
  void BeginWriting();
  void Write(std::span<const std::byte> bytes);
  std::unique_ptr<MappedFile> FinishWriting();

  std::string path() const;

 private:
  std::unique_ptr<MappedFile> Map() const;
  std::string SeenPath() const;
  void Remember(const FileStatus& pack) const;
  void MakeRoom() const;

  CacheSettings settings_;
  std::string identity_;
  std::string content_;
  uint64_t size_;
  std::optional<AtomicFile> writer_;
  Hasher checksum_;
  std::thread publisher_;
};

}  // namespace lodger::cpu
