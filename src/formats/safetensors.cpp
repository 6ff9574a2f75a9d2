#include "formats/safetensors.h"

#include <cstring>

#include "formats/diagnosis.h"

namespace lodger {
namespace {

constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // the format's own limit

std::optional<WeightType> WeightTypeOfDtype(std::string_view dtype) {
  for (const WeightType type : {WeightType::kF32, WeightType::kF16, WeightType::kBF16}) {
    if (FormatOf(type).name == dtype) return type;
  }
  return std::nullopt;
}

// Whether text from a file can be shown as it is.
bool IsPlainName(std::string_view text) {
  constexpr std::string_view kAllowed = "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  return !text.empty() && text.size() < 32 && text.find_first_not_of(kAllowed) == std::string_view::npos;
}

// Fills in all of `tensor` but its name and file.
void ReadEntry(const Json& entry, uint64_t data_start, StoredTensor& tensor) {
  const auto damaged = [&](std::string_view how) { FailDamaged(tensor, how); };
  const auto field = [&](std::string_view key) -> const Json& {
    if (entry.Find(key) == nullptr) damaged(Concat("has no ", key));
    return *entry.Find(key);
  };
  const std::string& dtype = field("dtype").AsString("a tensor's dtype");
  tensor.type_name = IsPlainName(dtype) ? dtype : Quoted(dtype);
  tensor.type = WeightTypeOfDtype(dtype);
  for (const Json& size : field("shape").AsArray("a tensor's shape")) {
    tensor.shape.push_back(size.AsInteger("a tensor's dimension"));
  }
  const uint64_t weights = WeightCount(tensor);

  const Json::Array& offsets = field("data_offsets").AsArray("a tensor's data_offsets");
  if (offsets.size() != 2) damaged("does not have two data_offsets");
  const int64_t begin = offsets[0].AsInteger("a tensor's offset");
  const int64_t end = offsets[1].AsInteger("a tensor's offset");
  if (begin < 0 || end < begin) damaged("has impossible data_offsets");
  const uint64_t size = end - begin;
  if (tensor.type) {
    const uint64_t width = FormatOf(*tensor.type).block_bytes;
    if (size % width != 0 || size / width != weights) {
      damaged(Concat("has ", Grouped(size), " bytes for ", Grouped(weights), " weights of type ", dtype));
    }
  }
  PlaceTensor(tensor, data_start + begin, size);
}

}  // namespace

std::vector<StoredTensor> ReadSafetensors(const std::string& path) {
  const auto file = std::make_shared<const MappedFile>(path);
  const std::string_view bytes = AsText(file->bytes());
  RefuseFailedDownload(path, bytes);
  uint64_t header_size = 0;
  if (bytes.size() < sizeof header_size) FailCutShort(*file, "the header's length", sizeof header_size);
  std::memcpy(&header_size, bytes.data(), sizeof header_size);
  if (header_size > kMaxHeaderBytes) {
    Fail(ErrorCode::kBadModel, path, " is not a safetensors file: it begins with ", Quoted(bytes.substr(0, 32)),
         ", where its header's size of at most ", Grouped(kMaxHeaderBytes), " bytes belongs. Download it again.");
  }
  const uint64_t data_start = sizeof header_size + header_size;
  if (data_start > bytes.size()) FailCutShort(*file, "the header", data_start);
  const Json header =
      Json::Parse(bytes.substr(sizeof header_size, header_size), "The header of " + path, ErrorCode::kBadModel);

  return BlamingFile(path, [&] {
    std::vector<StoredTensor> tensors;
    for (const auto& [name, entry] : header.AsObject("the header")) {
      if (name == "__metadata__") continue;
      tensors.push_back({.name = name, .file = file});
      ReadEntry(entry, data_start, tensors.back());
    }
    return tensors;
  });
}

}  // namespace lodger
