#include "formats/gguf_writer.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <exception>
#include <thread>
#include <vector>

#include "base/checked.h"
#include "formats/gguf_file.h"
#include "formats/gguf_outputs.h"
#include "formats/gguf_pairs.h"
#include "quant/codec.h"

namespace lodger {
namespace {

constexpr uint32_t kVersion = 3;
constexpr int64_t kSliceWeightsPerThread = 1 << 19;  // bounds the memory in use, and the wait for a cancellation
constexpr int kMaxThreads = 64;

std::string EncodeHeader(const GgufPairs& pairs, std::span<const OutputTensor> outputs) {
  std::string header = "GGUF";
  AppendNumber(header, kVersion);
  AppendNumber<uint64_t>(header, outputs.size());
  AppendNumber(header, pairs.count());
  header += pairs.bytes();
  uint64_t offset = 0;
  for (const OutputTensor& output : outputs) {
    AppendGgufString(header, output.name);
    AppendNumber(header, static_cast<uint32_t>(output.shape.size()));
    for (const int64_t size : output.shape) AppendNumber(header, size);
    AppendNumber(header, FormatOf(output.type()).gguf_id);
    AppendNumber(header, offset);
    offset += RoundUp<uint64_t>(output.bytes(), kGgufDefaultAlignment);
  }
  return header;
}

void PadAfter(size_t written, AtomicFile& file) {
  constexpr std::array<std::byte, kGgufDefaultAlignment> kZeros{};
  file.Append(std::span(kZeros).first(RoundUp<size_t>(written, kGgufDefaultAlignment) - written));
}

void RefuseToReplaceSource(const ModelFiles& files, const std::string& path) {
  const std::optional<FileStatus> target = StatusOf(path);
  if (!target) return;
  if (target->kind != FileStatus::Kind::kFile) {
    Fail(ErrorCode::kInvalidArgument, path, " is not a regular file. Give a name for the new GGUF file.");
  }
  const Json description = files.Describe();
  for (const Json& file : description.Find("files")->AsArray("files")) {
    const std::optional<FileStatus> source = StatusOf(file.AsString("A file"));
    if (source && source->device == target->device && source->serial == target->serial) {
      Fail(ErrorCode::kInvalidArgument, path, " holds the weights being read. Give another name for the new file.");
    }
  }
}

// `rows` are about to be written, from row `first` on.
void CheckFinite(const OutputTensor& output, const Tensor& tensor, int64_t first, std::span<const std::byte> rows) {
  for (size_t row = 0; row < rows.size() / output.row_bytes(); ++row) {
    if (IsFiniteRow(output.type(), &rows[row * output.row_bytes()], tensor.columns)) continue;
    Fail(ErrorCode::kBadModel, "Row ", Grouped(output.RowAt(first + static_cast<int64_t>(row))), " of tensor ",
         Quoted(tensor.name), " has a weight that is NaN, infinite or too large for ", FormatOf(output.type()).name,
         ". The model is probably damaged; download it again.");
  }
}

// Encodes rows for one thread.
class RowEncoder {
 public:
  explicit RowEncoder(int64_t max_columns) : reader_(max_columns), floats_(max_columns), ordered_(max_columns) {}

  void Encode(const OutputTensor& output, const Tensor& part, int64_t index, std::byte* row) {
    if (!output.reordering.of_columns) {
      std::memcpy(row, reader_.Read(part, output.RowAt(index)), output.row_bytes());
      return;
    }
    RowReader::ReadStoredFloats(part, index, floats_.data());
    for (int64_t i = 0; i < part.columns; ++i) ordered_[i] = floats_[output.reordering.order[i]];
    EncodeRow(part.type, std::span(ordered_).first(part.columns), row);
  }

 private:
  RowReader reader_;
  std::vector<float> floats_;
  std::vector<float> ordered_;
};

class TensorWriter {
 public:
  TensorWriter(std::span<const OutputTensor> outputs, int threads, AtomicFile& file, Progress& progress)
      : file_(&file), progress_(&progress) {
    int64_t max_columns = 1;
    for (const OutputTensor& output : outputs) {
      max_columns = std::max(max_columns, output.shape.front());
      total_weights_ += output.rows() * output.shape.front();
    }
    encoders_.assign(std::clamp(threads, 1, kMaxThreads), RowEncoder(max_columns));
  }

  void Write(const OutputTensor& output) {
    for (const Tensor& part : output.parts) WritePart(output, part);
    PadAfter(output.bytes(), *file_);
  }

 private:
  void WritePart(const OutputTensor& output, const Tensor& part) {
    const size_t stored_row_bytes = RowBytes(part.stored_type, part.columns);
    const int64_t slice_rows = DivideUp(kSliceWeightsPerThread, part.columns) * std::ssize(encoders_);
    for (int64_t first = 0; first < part.rows; first += slice_rows) {
      const int64_t rows = std::min(slice_rows, part.rows - first);
      slice_.resize(rows * output.row_bytes());
      FillSlice(output, part, first, rows);
      CheckFinite(output, part, first, slice_);
      file_->Append(slice_);
      // From the tensor's start, since the system maps neighbouring pages back in as it reads on.
      if (part.file) part.file->Evict(part.stored.first((first + rows) * stored_row_bytes));
      Advance(rows * part.columns);
    }
  }

  void FillSlice(const OutputTensor& output, const Tensor& part, int64_t first, int64_t rows) {
    std::atomic<int64_t> next{0};
    const auto work = [&](RowEncoder* encoder) {
      for (int64_t row = next++; row < rows; row = next++) {
        encoder->Encode(output, part, first + row, slice_.data() + row * output.row_bytes());
      }
    };
    const bool encodes = part.type != part.stored_type && rows > 1;
    std::vector<std::thread> helpers;
    for (size_t i = 1; encodes && i < encoders_.size(); ++i) {
      try {
        helpers.emplace_back(work, &encoders_[i]);
      } catch (const std::exception&) {
        break;  // the threads that did start take all the rows
      }
    }
    work(encoders_.data());
    for (std::thread& helper : helpers) helper.join();
  }

  void Advance(int64_t weights) {
    done_weights_ += weights;
    progress_->Report(static_cast<double>(done_weights_) / static_cast<double>(total_weights_));
  }

  AtomicFile* file_;
  Progress* progress_;
  std::vector<RowEncoder> encoders_;  // one for each thread
  std::vector<std::byte> slice_;
  int64_t total_weights_ = 0;
  int64_t done_weights_ = 0;
};

}  // namespace

void SaveGguf(const ModelFiles& files, const Checkpoint& checkpoint, const Json& tokenizer_metadata, uint32_t file_type,
              const std::string& path, int threads, Progress& progress) {
  progress.Report(0);
  RefuseToReplaceSource(files, path);
  const std::vector<OutputTensor> outputs = ListOutputs(checkpoint);
  const std::string header = EncodeHeader(PairsForModel(files, checkpoint, tokenizer_metadata, file_type), outputs);

  AtomicFile file(path);
  file.Append(std::as_bytes(std::span(header)));
  PadAfter(header.size(), file);
  TensorWriter writer(outputs, threads, file, progress);
  for (const OutputTensor& output : outputs) writer.Write(output);
  file.Commit();
}

}  // namespace lodger
