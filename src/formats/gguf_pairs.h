// The metadata of a GGUF file that is being written.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>

#include "base/json.h"
#include "formats/gguf_metadata.h"
#include "formats/model_files.h"

namespace lodger {

template <class T>
void AppendNumber(std::string& out, T value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

inline void AppendGgufString(std::string& out, std::string_view text) {
  AppendNumber<uint64_t>(out, text.size());
  out += text;
}

// Encoded pairs. The first value given for a key stands.
class GgufPairs {
 public:
  // `type` is kU32, kI32, kF32, kBool or kString; for an array it is that of the elements. Throws kUnsupported for a
  // number that the type cannot hold.
  void Add(std::string_view key, GgufType type, const Json& value);
  void Copy(const GgufEntry& entry);

  bool Has(std::string_view key) const { return keys_.contains(key); }
  uint64_t count() const { return keys_.size(); }
  const std::string& bytes() const { return bytes_; }

 private:
  void AppendValue(std::string_view key, GgufType type, const Json& value);

  std::set<std::string, std::less<>> keys_;
  std::string bytes_;
};

// The arguments are SaveGguf's.
GgufPairs PairsForModel(const ModelFiles& files, const Checkpoint& checkpoint, const Json& tokenizer_metadata,
                        uint32_t file_type);

}  // namespace lodger
