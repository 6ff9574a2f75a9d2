#include "runtime/model_fingerprint.h"

#include <algorithm>
#include <set>

#include "base/hasher.h"
#include "quant/tensor_identity.h"

namespace lodger {
namespace {

// All but the bytes that lie in files.
void HashDesign(const Checkpoint& checkpoint, Hasher& hasher) {
  hasher.Add(checkpoint.architecture).Add(checkpoint.config.Dump());
  for (const auto& [name, tensor] : checkpoint.tensors) {
    hasher.Add(Concat("\n", name, " ", FormatOf(tensor.stored_type).name, " ", tensor.rows, " ", tensor.columns, " ",
                      tensor.interleaved_head_size, " ", tensor.run_rows, " ", tensor.run_period));
    if (!tensor.file) hasher.Add(tensor.stored);
  }
}

// The weights that run may have been packed before the change, and a file that has shrunk cannot be read safely.
bool AnyFileRewritten(const TensorSet& tensors) {
  std::set<const MappedFile*> files;
  for (const auto& [name, tensor] : tensors) files.insert(tensor.file.get());
  return std::ranges::any_of(files, [](const MappedFile* file) { return file != nullptr && IsRewritten(*file); });
}

}  // namespace

std::string ModelFingerprint::Quantisation() const {
  Hasher hasher;
  for (const auto& [name, tensor] : checkpoint_.tensors) hasher.Add(FormatOf(tensor.type).name).Add(" ");
  return hasher.Hex();
}

std::string ModelFingerprint::Files() const {
  constexpr size_t kSamples = 4;
  constexpr size_t kSampleBytes = 4096;
  const TensorSet& tensors = checkpoint_.tensors;
  if (AnyFileRewritten(tensors)) return "";
  Hasher hasher;
  HashDesign(checkpoint_, hasher);
  size_t index = 0;
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.file) continue;
    const std::string place = PlaceOf(tensor);
    if (place.empty()) return "";
    hasher.Add(place);
    // Disk images can give different files the same numbers and times.
    if (index++ % (tensors.size() / kSamples + 1) != 0) continue;
    const std::span<const std::byte> sample = tensor.stored.first(std::min(tensor.stored.size(), kSampleBytes));
    hasher.Add(sample);
    EvictAround(tensor, sample);
  }
  return hasher.Hex();
}

std::string ModelFingerprint::Content(const std::string& known_files, const std::string& known_content,
                                      Progress& progress) {
  constexpr size_t kPieceBytes = size_t{8} << 20;
  const std::lock_guard lock(mutex_);
  if (content_.empty() && !known_files.empty() && known_files == Files()) content_ = known_content;
  if (!content_.empty() || AnyFileRewritten(checkpoint_.tensors)) return content_;
  Hasher hasher;
  HashDesign(checkpoint_, hasher);
  for (const auto& [name, tensor] : checkpoint_.tensors) {
    for (size_t at = 0; tensor.file && at < tensor.stored.size(); at += kPieceBytes) {
      progress.Report(progress.fraction());
      const auto piece = tensor.stored.subspan(at, std::min(kPieceBytes, tensor.stored.size() - at));
      hasher.Add(piece);
      EvictAround(tensor, piece);
    }
  }
  if (!AnyFileRewritten(checkpoint_.tensors)) content_ = hasher.Hex();
  return content_;
}

}  // namespace lodger
