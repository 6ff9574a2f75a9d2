// Says what is wrong with a file that should have been part of a model.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/error.h"
#include "formats/stored_tensor.h"
#include "platform/file.h"
#include "quant/tensor.h"

namespace lodger {

// Each throws kBadModel.
[[noreturn]] void FailCutShort(const MappedFile& file, std::string_view part, uint64_t end);
[[noreturn]] void FailDamaged(std::string_view path, std::string_view how);
// `how` follows the tensor's name: "is not a vector".
[[noreturn]] void FailDamaged(const StoredTensor& tensor, std::string_view how);
[[noreturn]] void FailDamaged(const Tensor& tensor, std::string_view how);

// Of the tensor's file, for a message.
std::string_view PathOf(const Tensor& tensor);

// Throws kUnsupported, for a model that cannot be saved as GGUF.
[[noreturn]] void FailToExpress(std::string_view what);

// Throws kBadModel if `bytes` is what a failed download leaves: nothing, a Git LFS pointer, a web page or zeros.
void RefuseFailedDownload(std::string_view path, std::string_view bytes);

// For a file that does not begin as GGUF does: says what it is instead, where that can be told.
[[noreturn]] void FailNotGguf(const MappedFile& file);

// Json's accessors blame the caller for a value of the wrong kind. Within `read` they blame the file.
template <class Read>
auto BlamingFile(std::string_view path, Read read) {
  try {
    return read();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kInvalidArgument) throw;
    Fail(ErrorCode::kBadModel, "In ", path, ": ", error.what());
  }
}

}  // namespace lodger
