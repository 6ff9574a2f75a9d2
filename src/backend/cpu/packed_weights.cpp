#include "backend/cpu/packed_weights.h"

#include <algorithm>
#include <cstring>
#include <exception>
#include <set>
#include <utility>

#include "platform/thread_pool.h"
#include "quant/tensor_identity.h"

namespace lodger::cpu {
namespace {

using Matrices = std::vector<const Tensor*>;

// Work goes in slices, so that little of the source is resident at once, and cancelling is prompt.
constexpr size_t kSliceBytes = size_t{4} << 20;
// Written in whole, aligned pieces of this size, a file can be cached and mapped in large pages.
constexpr size_t kLargePageBytes = size_t{2} << 20;
constexpr double kHashingShare = 0.1;  // of a first start's time, for the progress

size_t PanelBytesOf(const Tensor& tensor) { return PanelBytes(tensor.type, tensor.columns); }

size_t PackedSize(const Matrices& matrices) {
  size_t size = 0;
  for (const Tensor* tensor : matrices) size += PanelCount(tensor->rows) * PanelBytesOf(*tensor);
  return size;
}

// All that decides a matrix's packed bytes, but for its stored ones.
std::string ShapeOf(const Tensor& tensor) {
  return Concat(kLayoutVersion, " ", FormatOf(tensor.stored_type).name, " ", FormatOf(tensor.type).name, " ",
                tensor.rows, " ", tensor.columns, " ", tensor.interleaved_head_size,
                tensor.run_rows != 0 ? Concat(" ", tensor.run_rows, " ", tensor.run_period) : "", "\n");
}

std::string IdentityOf(const Matrices& matrices) {
  Hasher hasher;
  for (const Tensor* tensor : matrices) {
    const std::string place = PlaceOf(*tensor);
    if (place.empty()) return "";
    hasher.Add(place + ShapeOf(*tensor));
  }
  // Disk images can give different files the same numbers and times.
  for (const Tensor* tensor : {matrices.front(), matrices[matrices.size() / 2], matrices.back()}) {
    hasher.Add(tensor->stored.first(std::min<size_t>(tensor->stored.size(), 4096)));
  }
  return hasher.Hex();
}

class SourcePages {
 public:
  explicit SourcePages(const Matrices& matrices) {
    for (const Tensor* tensor : matrices) {
      if (tensor->file) files_.insert(tensor->file.get());
    }
  }
  void Evict() const {
    for (const MappedFile* file : files_) file->Evict(file->bytes());
  }
  // Or the pack would hold one model under another's key.
  void RequireUnchanged() const {
    for (const MappedFile* file : files_) {
      if (IsRewritten(*file)) Fail(ErrorCode::kIo, file->path(), " changed while it was being read.");
    }
  }

 private:
  std::set<const MappedFile*> files_;
};

std::string ContentKeyOf(const Matrices& matrices, ThreadPool& pool, Progress& progress) {
  constexpr size_t kPieceBytes = size_t{1} << 20;
  constexpr size_t kRoundPieces = 16;
  Hasher key;
  std::vector<std::pair<const Tensor*, std::span<const std::byte>>> pieces;
  for (const Tensor* tensor : matrices) {
    key.Add(ShapeOf(*tensor));
    for (size_t at = 0; at < tensor->stored.size(); at += kPieceBytes) {
      pieces.emplace_back(tensor, tensor->stored.subspan(at, std::min(kPieceBytes, tensor->stored.size() - at)));
    }
  }
  for (size_t first = 0; first < pieces.size(); first += kRoundPieces) {
    progress.Report(kHashingShare * static_cast<double>(first) / static_cast<double>(pieces.size()));
    std::vector<Hasher> hashers(std::min(kRoundPieces, pieces.size() - first));
    pool.Run(static_cast<int>(hashers.size()), [&](int task, int) { hashers[task].Add(pieces[first + task].second); });
    for (const Hasher& hasher : hashers) key.Add(hasher.Hex());
    for (const auto& [tensor, piece] : std::span(pieces).subspan(first, hashers.size())) EvictAround(*tensor, piece);
  }
  return key.Hex();
}

// Walks over every panel, a slice at a time.
class Packer {
 public:
  Packer(const Matrices& matrices, ThreadPool& pool, Progress& progress)
      : matrices_(matrices), pool_(pool), progress_(progress), total_(PackedSize(matrices)) {
    int64_t columns = 0;
    for (const Tensor* tensor : matrices) {
      columns = std::max(columns, tensor->columns);
      max_slice_bytes_ = std::max(max_slice_bytes_, kSliceBytes + PanelBytesOf(*tensor));
    }
    readers_.assign(pool.size(), RowReader(columns));
  }

  bool done() const { return packed_ == total_; }
  size_t max_slice_bytes() const { return max_slice_bytes_; }

  // Gives the number of bytes. One of the threads calls `meanwhile` before it joins in.
  template <class Meanwhile>
  size_t PackSlice(std::byte* out, Meanwhile meanwhile) {
    size_t size = 0;
    jobs_.clear();
    while (size < kSliceBytes && matrix_ < matrices_.size()) {
      const Tensor& tensor = *matrices_[matrix_];
      jobs_.push_back({&tensor, panel_, out + size});
      size += PanelBytesOf(tensor);
      if (++panel_ == PanelCount(tensor.rows)) {
        panel_ = 0;
        ++matrix_;
      }
    }
    pool_.Run(static_cast<int>(jobs_.size()) + 1, [&](int task, int thread) {
      if (task == 0) return meanwhile();
      const Job& job = jobs_[task - 1];
      PackPanel(*job.tensor, job.panel, readers_[thread], job.out);
    });
    EvictSlice();
    packed_ += size;
    progress_.Report(kHashingShare + (1 - kHashingShare) * static_cast<double>(packed_) / static_cast<double>(total_));
    return size;
  }

 private:
  struct Job {
    const Tensor* tensor;
    int64_t panel;
    std::byte* out;
  };

  void EvictSlice() const {
    for (auto job = jobs_.begin(); job != jobs_.end();) {
      const Job& first = *job;
      job = std::find_if(job, jobs_.end(), [&](const Job& later) { return later.tensor != first.tensor; });
      EvictRows(*first.tensor, first.panel * kPanelRows, (job[-1].panel + 1) * kPanelRows);
    }
  }

  const Matrices& matrices_;
  ThreadPool& pool_;
  Progress& progress_;
  std::vector<RowReader> readers_;
  std::vector<Job> jobs_;
  size_t total_;
  size_t max_slice_bytes_ = 0;
  size_t packed_ = 0;
  size_t matrix_ = 0;
  int64_t panel_ = 0;
};

// One slice is written while the next is packed.
void PackToFile(Packer& packer, CacheEntry& entry) {
  const size_t capacity = kLargePageBytes + packer.max_slice_bytes();
  const SystemMemory memory(2 * capacity);
  std::byte* spare = memory.data();
  std::span<std::byte> waiting(spare + capacity, 0);
  while (!packer.done()) {
    const size_t kept = waiting.size() % kLargePageBytes;
    std::memcpy(spare, waiting.last(kept).data(), kept);
    std::exception_ptr failure;
    const size_t added = packer.PackSlice(spare + kept, [&] {
      try {
        entry.Write(waiting.first(waiting.size() - kept));
      } catch (...) {
        failure = std::current_exception();
      }
    });
    if (failure) std::rethrow_exception(failure);
    spare = std::exchange(waiting, {spare, kept + added}).data();
  }
  entry.Write(waiting);
}

SystemMemory PackToMemory(const Matrices& matrices, int threads, Progress& progress) {
  // A whole number of large pages, so that the system aligns it to one.
  SystemMemory memory(RoundUp(PackedSize(matrices), kLargePageBytes));
  PreferLargePages(memory.bytes());
  ThreadPool pool(threads, Subnormals::kKeep);
  Packer packer(matrices, pool, progress);
  for (std::byte* out = memory.data(); !packer.done();) out += packer.PackSlice(out, [] {});
  return memory;
}

}  // namespace

PackedWeights::PackedWeights(const Matrices& matrices, const std::optional<CacheSettings>& cache, int threads,
                             Progress& progress) {
  const FloatMode mode(Subnormals::kKeep);
  description_.Set("weight_cache", "off");
  if (cache) {
    try {
      UseCache(matrices, *cache, threads, progress);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kCancelled) throw;
      description_.Set("weight_cache", "unusable");
      description_.Set("warnings", Json::Array{Concat("The packed weights were not cached, so every start packs them. ",
                                                      error.what(), " Choose another cache folder, or turn it off.")});
    }
  }
  if (!file_) memory_ = PackToMemory(matrices, threads, progress);
  SourcePages(matrices).Evict();

  const std::byte* data = file_ ? file_->bytes().data() : memory_.data();
  for (const Tensor* tensor : matrices) {
    const PanelRange panels = {data, PanelBytesOf(*tensor), static_cast<int>(PanelCount(tensor->rows))};
    matrices_[tensor] = {tensor->type, static_cast<int>(tensor->columns), panels};
    data += panels.count * panels.panel_bytes;
  }
  progress.Report(1);
}

void PackedWeights::UseCache(const Matrices& matrices, const CacheSettings& cache, int threads, Progress& progress) {
  CacheEntry entry(cache, IdentityOf(matrices), PackedSize(matrices), progress);
  description_.Set("weight_cache", "hit");
  file_ = entry.FindByIdentity();
  if (!file_) {
    ThreadPool pool(threads, Subnormals::kKeep);
    file_ = entry.FindByContent(ContentKeyOf(matrices, pool, progress));
    if (!file_) {
      entry.BeginWriting();
      Packer packer(matrices, pool, progress);
      PackToFile(packer, entry);
      SourcePages(matrices).RequireUnchanged();
      file_ = entry.FinishWriting();
      description_.Set("weight_cache", "written");
    }
  }
  description_.Set("weight_cache_path", entry.path());
}

}  // namespace lodger::cpu
