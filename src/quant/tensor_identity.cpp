#include "quant/tensor_identity.h"

#include <chrono>

#include "base/error.h"

namespace lodger {

std::string PlaceOf(const Tensor& tensor) {
  if (!tensor.file) return "";
  const FileStatus& file = tensor.file->status();
  // File times are coarse, so a file that has only just changed could change again and look the same. Times in whole
  // seconds suggest the coarsest kind.
  const std::chrono::milliseconds tick(file.changed_ns % 1'000'000'000 == 0 ? 2000 : 20);
  const auto age = std::chrono::system_clock::now().time_since_epoch() - std::chrono::nanoseconds(file.changed_ns);
  if (std::chrono::abs(age) <= tick) return "";
  return Concat(file.device, " ", file.serial, " ", file.size, " ", file.modified_ns, " ", file.changed_ns, " ",
                tensor.file->offset() + (tensor.stored.data() - tensor.file->bytes().data()), " ");
}

bool IsRewritten(const MappedFile& file) {
  const std::optional<FileStatus> now = StatusOf(file.path());
  return now && now->serial == file.status().serial && now->modified_ns != file.status().modified_ns;
}

}  // namespace lodger
