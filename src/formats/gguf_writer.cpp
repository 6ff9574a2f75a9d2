#include "formats/gguf_writer.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <exception>
#include <thread>
#include <vector>

#include "base/checked.h"
#include "formats/architectures.h"
#include "formats/gguf_checkpoint.h"
#include "formats/gguf_file.h"
#include "formats/gguf_pairs.h"
#include "quant/codec.h"

namespace lodger {
namespace {

constexpr uint32_t kVersion = 3;
constexpr int64_t kSliceWeightsPerThread = 1 << 19;  // bounds the memory in use, and the wait for a cancellation
constexpr int kMaxThreads = 64;

struct OutputTensor {
  Tensor tensor;
  int64_t head_size = 0;  // not 0 if the file is to pair each head's features side by side

  bool is_vector() const { return tensor.rows == 1; }
  WeightType type() const { return is_vector() ? WeightType::kF32 : tensor.type; }
  size_t row_bytes() const { return RowBytes(type(), tensor.columns); }
  size_t bytes() const { return row_bytes() * tensor.rows; }

  // Which of the tensor's outputs the file holds in place `index`.
  int64_t OutputAt(int64_t index) const {
    if (head_size == 0) return index;
    const int64_t feature = index % head_size;
    return index - feature + feature / 2 + (feature % 2) * (head_size / 2);
  }
};

// `divisors` must outlive the result.
std::vector<OutputTensor> ListOutputs(const Checkpoint& checkpoint, std::span<const float> divisors) {
  const bool interleaves =
      FindArchitecture(checkpoint.architecture, Naming::kGguf, "The checkpoint").gguf_interleaves_qk;
  const int64_t head_size = checkpoint.config.Find("head_dim")->AsInteger("head_dim");
  std::vector<OutputTensor> outputs;
  if (!divisors.empty()) {
    outputs.push_back({{.name = std::string(kRopeDivisorsTensor),
                        .rows = 1,
                        .columns = static_cast<int64_t>(divisors.size()),
                        .stored = std::as_bytes(divisors)}});
  }
  for (const auto& [name, tensor] : checkpoint.tensors) {
    const bool interleaved = interleaves && IsQueryOrKey(name);
    if (interleaved) CheckWholeHeads(tensor, head_size);
    outputs.push_back({tensor, interleaved ? head_size : 0});
  }
  return outputs;
}

std::string EncodeHeader(const GgufPairs& pairs, std::span<const OutputTensor> outputs) {
  std::string header = "GGUF";
  AppendNumber(header, kVersion);
  AppendNumber<uint64_t>(header, outputs.size());
  AppendNumber(header, pairs.count());
  header += pairs.bytes();
  uint64_t offset = 0;
  for (const OutputTensor& output : outputs) {
    AppendGgufString(header, output.tensor.name);
    AppendNumber<uint32_t>(header, output.is_vector() ? 1 : 2);
    AppendNumber(header, output.tensor.columns);
    if (!output.is_vector()) AppendNumber(header, output.tensor.rows);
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
void CheckFinite(const OutputTensor& output, int64_t first, std::span<const std::byte> rows) {
  const Tensor& tensor = output.tensor;
  for (size_t row = 0; row < rows.size() / output.row_bytes(); ++row) {
    if (IsFiniteRow(output.type(), &rows[row * output.row_bytes()], tensor.columns)) continue;
    Fail(ErrorCode::kBadModel, "Row ", Grouped(output.OutputAt(first + static_cast<int64_t>(row))), " of tensor ",
         Quoted(tensor.name), " has a weight that is NaN, infinite or too large for ", FormatOf(output.type()).name,
         ". The model is probably damaged; download it again.");
  }
}

class TensorWriter {
 public:
  TensorWriter(std::span<const OutputTensor> outputs, int threads, AtomicFile& file, Progress& progress)
      : file_(&file), progress_(&progress) {
    int64_t max_columns = 1;
    for (const OutputTensor& output : outputs) {
      max_columns = std::max(max_columns, output.tensor.columns);
      total_weights_ += output.tensor.rows * output.tensor.columns;
    }
    readers_.assign(std::clamp(threads, 1, kMaxThreads), RowReader(max_columns));
  }

  void Write(const OutputTensor& output) {
    if (output.is_vector()) {
      WriteVector(output);
    } else {
      WriteMatrix(output);
    }
    PadAfter(output.bytes(), *file_);
  }

 private:
  void WriteVector(const OutputTensor& output) {
    const std::vector<float> values = ReadFloats(output.tensor);
    std::vector<float> ordered(values.size());
    for (int64_t i = 0; i < output.tensor.columns; ++i) ordered[i] = values[output.OutputAt(i)];
    CheckFinite(output, 0, std::as_bytes(std::span(ordered)));
    file_->Append(std::as_bytes(std::span(ordered)));
    Advance(output.tensor.columns);
  }

  void WriteMatrix(const OutputTensor& output) {
    const Tensor& tensor = output.tensor;
    const size_t stored_row_bytes = RowBytes(tensor.stored_type, tensor.columns);
    const int64_t slice_rows = DivideUp(kSliceWeightsPerThread, tensor.columns) * static_cast<int64_t>(readers_.size());
    for (int64_t first = 0; first < tensor.rows; first += slice_rows) {
      const int64_t rows = std::min(slice_rows, tensor.rows - first);
      slice_.resize(rows * output.row_bytes());
      FillSlice(output, first, rows);
      CheckFinite(output, first, slice_);
      file_->Append(slice_);
      // From the tensor's start, since the system maps neighbouring pages back in as it reads on.
      if (tensor.file) tensor.file->Evict(tensor.stored.first((first + rows) * stored_row_bytes));
      Advance(rows * tensor.columns);
    }
  }

  void FillSlice(const OutputTensor& output, int64_t first, int64_t rows) {
    std::atomic<int64_t> next{0};
    const auto work = [&](RowReader* reader) {
      const size_t size = output.row_bytes();
      for (int64_t row = next++; row < rows; row = next++) {
        std::memcpy(slice_.data() + row * size, reader->Read(output.tensor, output.OutputAt(first + row)), size);
      }
    };
    const bool encodes = output.tensor.type != output.tensor.stored_type;
    std::vector<std::thread> helpers;
    for (size_t i = 1; encodes && i < readers_.size(); ++i) {
      try {
        helpers.emplace_back(work, &readers_[i]);
      } catch (const std::exception&) {
        break;  // the threads that did start take all the rows
      }
    }
    work(readers_.data());
    for (std::thread& helper : helpers) helper.join();
  }

  void Advance(int64_t weights) {
    done_weights_ += weights;
    progress_->Report(static_cast<double>(done_weights_) / static_cast<double>(total_weights_));
  }

  AtomicFile* file_;
  Progress* progress_;
  std::vector<RowReader> readers_;  // one for each thread
  std::vector<std::byte> slice_;
  int64_t total_weights_ = 0;
  int64_t done_weights_ = 0;
};

}  // namespace

void SaveGguf(const ModelFiles& files, const Checkpoint& checkpoint, const Json& tokenizer_metadata, uint32_t file_type,
              const std::string& path, int threads, Progress& progress) {
  progress.Report(0);
  RefuseToReplaceSource(files, path);
  const std::vector<float> divisors = RopeDivisorsOf(checkpoint.config);
  const std::vector<OutputTensor> outputs = ListOutputs(checkpoint, divisors);
  const std::string header = EncodeHeader(PairsForModel(files, checkpoint, tokenizer_metadata, file_type), outputs);

  AtomicFile file(path);
  file.Append(std::as_bytes(std::span(header)));
  PadAfter(header.size(), file);
  TensorWriter writer(outputs, threads, file, progress);
  for (const OutputTensor& output : outputs) writer.Write(output);
  file.Commit();
}

}  // namespace lodger
