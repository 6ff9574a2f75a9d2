// Puts the parts of a bundle on disk.
//
// A mutation of a binary file's bytes nearly always breaks a length or an offset. So a part may also be an outline in
// JSON, from which a well-formed file with small, finite weights is made:
//
//   NAME.gguf          {"keys": {KEY: VALUE}, "tensors": {NAME: [TYPE, OUTERMOST SIZE, ...]}}
//   NAME.safetensors   the header, in which "data_offsets" may be left out
#pragma once

#include <string>
#include <string_view>

#include "base/json.h"
#include "fuzz/bundle.h"

namespace lodger::fuzz {

std::string GgufOfOutline(const Json& outline);

// Options that touch no GPU and no cache. Naming the memory saves a look at the system's files.
inline Json SmallLoad() {
  return Json::Object{{"device", "cpu"}, {"threads", 1}, {"no_cache", true}, {"available_memory", 256 << 20}};
}

// A new folder within TMPDIR, removed with its contents at the end of the scope.
class Folder {
 public:
  Folder();
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder();

  const std::string& path() const { return path_; }
  std::string operator/(std::string_view name) const { return Concat(path_, "/", name); }

  // Gives the file's path.
  std::string Write(std::string_view name, std::string_view bytes) const;

 private:
  std::string path_;
};

}  // namespace lodger::fuzz
