#include "backend/gpu/weights.h"

#include <algorithm>
#include <cstring>

#include "backend/gpu/pack.h"
#include "platform/thread_pool.h"

namespace lodger::gpu {
namespace {

// Small enough to find room in a fragmented heap, and large enough for drivers that allow few allocations.
constexpr uint64_t kUsualSlabWords = uint64_t{64} << 20;
constexpr size_t kSliceWords = size_t{2} << 20;

// Packs panels into memory that the host can write, and sends them a slice at a time.
class Uploader {
 public:
  Uploader(Tenancy& tenancy, int threads, int64_t max_columns, size_t max_panel_words, uint64_t total_bytes)
      : tenancy_(tenancy),
        pool_(threads, Subnormals::kKeep),
        readers_(threads, RowReader(max_columns)),
        panels_(threads, std::vector<uint>(max_panel_words)),
        staging_(tenancy.Allocate(std::min<uint64_t>(total_bytes, std::max(kSliceWords, max_panel_words) * kWordBytes),
                                  Memory::kUpload)),
        total_bytes_(total_bytes) {}

  void Fill(const Allocation& slab, std::span<const Stack> stacks, Progress& progress) {
    slab_offset_ = 0;
    for (const Stack& stack : stacks) {
      for (const Tensor* tensor : stack.tensors) {
        const size_t bytes = PanelWordsOf(*tensor) * kWordBytes;
        for (uint row = stack.first_row; row < stack.first_row + stack.rows; row += kPanelRows) {
          if (staged_bytes_ + bytes > staging_.size()) Send(slab, progress);
          jobs_.push_back({tensor, row, staged_bytes_});
          staged_bytes_ += bytes;
        }
      }
    }
    Send(slab, progress);
  }

 private:
  struct Job {
    const Tensor* tensor;
    int64_t row;
    size_t offset;
  };

  void Send(const Allocation& slab, Progress& progress) {
    // Reading such memory back is very slow, so a panel is put together elsewhere.
    pool_.Run(static_cast<int>(jobs_.size()), [&](int task, int thread) {
      const Job& job = jobs_[task];
      const std::span panel = std::span(panels_[thread]).first(PanelWordsOf(*job.tensor));
      PackPanel(*job.tensor, job.row, readers_[thread], panel);
      std::memcpy(staging_.host() + job.offset, panel.data(), panel.size_bytes());
    });
    const Command copy = Copy{staging_.buffer(), 0, slab.buffer(), slab_offset_, staged_bytes_};
    tenancy_.RunOnce({&copy, 1});
    for (auto job = jobs_.begin(); job != jobs_.end();) {
      const Job& first = *job;
      job = std::find_if(job, jobs_.end(), [&](const Job& later) { return later.tensor != first.tensor; });
      EvictRows(*first.tensor, first.row, job[-1].row + kPanelRows);
    }
    jobs_.clear();
    slab_offset_ += staged_bytes_;
    sent_bytes_ += std::exchange(staged_bytes_, 0);
    progress.Report(static_cast<double>(sent_bytes_) / static_cast<double>(total_bytes_));
  }

  const FloatMode mode_{Subnormals::kKeep};
  Tenancy& tenancy_;
  ThreadPool pool_;
  std::vector<RowReader> readers_;
  std::vector<std::vector<uint>> panels_;
  Allocation staging_;
  std::vector<Job> jobs_;
  uint64_t total_bytes_;
  uint64_t sent_bytes_ = 0;
  size_t staged_bytes_ = 0;
  size_t slab_offset_ = 0;
};

}  // namespace

uint64_t Stack::words() const { return uint64_t{Parts(rows, kPanelRows)} * PanelWordsOf(*tensors[0]) * tensors.size(); }

void WeightLayout::Place(Piece whole, std::vector<Piece>& pieces) {
  const Stack front = whole.stacks[0];
  uint64_t words = 0;
  for (const Stack& stack : whole.stacks) words += stack.words();
  const bool mixed =
      std::ranges::any_of(whole.stacks, [&](const Stack& stack) { return stack.is_float() != front.is_float(); });
  if (words <= limit_words_ && !mixed) return Add(std::move(whole), words, pieces);

  Piece later = whole;
  if (!mixed && front.tensors.size() > 1) {
    const size_t half = front.tensors.size() / 2;
    for (Stack& stack : whole.stacks) stack.tensors = stack.tensors.first(half);
    for (Stack& stack : later.stacks) stack.tensors = stack.tensors.subspan(half);
    later.first_expert += half;
  } else if (whole.stacks.size() > 1) {
    whole.stacks.resize(1);
    later.stacks.erase(later.stacks.begin());
  } else if (front.rows > kPanelRows) {
    const uint half = Padded(front.rows / 2, kPanelRows);
    whole.stacks[0].rows = half;
    later.stacks[0].first_row += half;
    later.stacks[0].rows -= half;
  } else {
    Fail(ErrorCode::kUnsupported, "The rows of ", front.tensors[0]->name, " are too long for a buffer of this device.");
  }
  Place(std::move(whole), pieces);
  Place(std::move(later), pieces);
}

void WeightLayout::Add(Piece piece, uint64_t words, std::vector<Piece>& pieces) {
  if (slabs_.empty() || slabs_.back().words + words > std::min(limit_words_, kUsualSlabWords)) slabs_.emplace_back();
  Slab& slab = slabs_.back();
  piece.slab = slabs_.size() - 1;
  for (Stack& stack : piece.stacks) {
    stack.place = slab.words;
    slab.words += stack.words();
    slab.stacks.push_back(stack);
  }
  pieces.push_back(std::move(piece));
}

uint64_t WeightLayout::bytes() const {
  uint64_t words = 0;
  for (const Slab& slab : slabs_) words += slab.words;
  return words * kWordBytes;
}

std::vector<Allocation> WeightLayout::Upload(Tenancy& tenancy, int threads, Progress& progress) const {
  std::vector<Allocation> buffers;
  if (slabs_.empty()) return buffers;
  int64_t max_columns = 0;
  size_t max_panel_words = 0;
  for (const Slab& slab : slabs_) {
    buffers.push_back(tenancy.Allocate(slab.words * kWordBytes, Memory::kDevice));
    for (const Stack& stack : slab.stacks) {
      max_columns = std::max(max_columns, stack.tensors[0]->columns);
      max_panel_words = std::max(max_panel_words, PanelWordsOf(*stack.tensors[0]));
    }
  }
  Uploader uploader(tenancy, threads, max_columns, max_panel_words, bytes());
  for (size_t i = 0; i < slabs_.size(); ++i) uploader.Fill(buffers[i], slabs_[i].stacks, progress);
  return buffers;
}

}  // namespace lodger::gpu
