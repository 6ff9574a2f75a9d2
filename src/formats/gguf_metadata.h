// GGUF's typed key-value pairs, read in place.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "formats/metadata.h"
#include "platform/file.h"

namespace lodger {

static_assert(std::endian::native == std::endian::little, "Model files are read in place, and are little-endian.");

// The values are GGUF's.
enum class GgufType : uint8_t { kU8, kI8, kU16, kI16, kU32, kI32, kF32, kBool, kString, kArray, kU64, kI64, kF64 };

// Reads a file's header from front to back, and throws kBadModel rather than pass the end of the file.
class GgufCursor {
 public:
  explicit GgufCursor(const MappedFile& file);

  size_t offset() const { return offset_; }
  std::string_view Since(size_t start) const { return bytes_.substr(start, offset_ - start); }

  std::string_view Take(uint64_t size) {
    if (size > bytes_.size() - offset_) FailPastEnd();
    offset_ += size;
    return {bytes_.data() + offset_ - size, static_cast<size_t>(size)};
  }
  template <class T>
  T Number() {
    T value;
    std::memcpy(&value, Take(sizeof value).data(), sizeof value);
    return value;
  }
  std::string_view String() { return Take(Number<uint64_t>()); }

 private:
  [[noreturn]] void FailPastEnd() const;

  const MappedFile* file_;
  std::string_view bytes_;
  size_t offset_ = 0;
};

struct GgufEntry {
  std::string_view key;
  GgufType type = GgufType::kU8;  // for an array, of its elements
  bool is_array = false;
  uint64_t count = 1;
  std::string_view elements;
  std::string_view record;  // the whole pair, as the file has it
};

class GgufMetadata final : public Metadata {
 public:
  // Reads `count` pairs at `cursor`, which is in `file`.
  GgufMetadata(std::shared_ptr<const MappedFile> file, GgufCursor& cursor, uint64_t count);

  const std::string& path() const { return file_->path(); }
  std::span<const GgufEntry> entries() const { return entries_; }  // in the file's order

  // An object. A long array appears as {"count", "first"}.
  Json Describe() const;
  // The same for the keys that begin with `prefix`, which they lose, and with arrays of up to `longest` in full.
  Json Section(std::string_view prefix, uint64_t longest) const;

  bool Has(std::string_view key) const override;
  std::optional<bool> Bool(std::string_view key) const override;
  std::optional<int64_t> Integer(std::string_view key) const override;
  // A 32-bit value gives the shortest decimal that rounds to it: 0.7, not 0.699999988.
  std::optional<double> Real(std::string_view key) const override;
  std::optional<std::string_view> String(std::string_view key) const override;
  std::optional<std::vector<int64_t>> Integers(std::string_view key) const override;
  std::optional<std::vector<float>> Reals(std::string_view key) const override;
  std::optional<std::vector<std::string_view>> Strings(std::string_view key) const override;

 private:
  enum class Count : uint8_t { kOne, kAny };

  // Null if the key is absent. Throws, saying that the value must be `wanted`, unless `accepts` takes its type.
  const GgufEntry* Find(std::string_view key, bool (*accepts)(GgufType), Count count, std::string_view wanted) const;
  int64_t CheckedInteger(const GgufEntry& entry, size_t index) const;

  std::shared_ptr<const MappedFile> file_;
  std::vector<GgufEntry> entries_;
  std::map<std::string_view, size_t> index_;
};

}  // namespace lodger
