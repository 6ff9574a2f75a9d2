#include "fuzz/files.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "fuzz/target.h"
#include "quant/weight_type.h"
#include "support/gguf_builder.h"

namespace lodger::fuzz {
namespace {

constexpr uint64_t kMostWeightBytes = 1 << 17;  // of a tensor; a larger one gets none

// As halves, brain floats or floats, their magnitudes are all between 0.5 and 2.
std::string Weights(uint64_t size, bool negative = false) {
  std::string bytes;
  while (bytes.size() < size) bytes += negative ? "a\xbf" : "a?0?z?!?M?~?9?";
  bytes.resize(size);
  return bytes;
}

const Json::Object& MembersOf(const Json* value) {
  static const Json::Object none;
  return value != nullptr && value->is_object() ? value->AsObject("") : none;
}

std::vector<uint64_t> IntegersOf(const Json* value) {
  std::vector<uint64_t> integers;
  if (value == nullptr || !value->is_array()) return integers;
  for (const Json& item : value->AsArray("")) integers.push_back(item.is_integer() ? item.AsInteger("") : 0);
  return integers;
}

uint64_t BytesOfShape(const std::vector<uint64_t>& shape, WeightType type) {
  uint64_t weights = 1;
  for (const uint64_t size : shape) weights *= size;
  const uint64_t bytes = RowBytes(type, weights);
  return bytes <= kMostWeightBytes ? bytes : 0;
}

// Its type's id, and its bytes.
std::pair<uint32_t, std::string> GgufScalarOf(const Json& value) {
  const auto typed = []<class T>(const T& scalar) {
    return std::pair(testing::GgufTypeOf<T>(), testing::BytesOf(scalar));
  };
  if (value.is_bool()) return typed(value.AsBool(""));
  if (value.is_string()) return typed(value.AsString(""));
  if (value.is_integer()) return typed(value.AsInteger(""));
  if (value.is_number()) return typed(value.AsNumber(""));
  return typed(uint8_t{0});
}

// An array has the type of its first item, and loses the items of other types.
std::string GgufValueOf(const Json& value) {
  constexpr uint32_t kArrayType = 9;
  if (!value.is_array()) {
    const auto [type, bytes] = GgufScalarOf(value);
    return testing::BytesOf(type) + bytes;
  }
  const Json::Array& items = value.AsArray("");
  const uint32_t item_type = GgufScalarOf(items.empty() ? Json() : items.front()).first;
  std::string all;
  uint64_t count = 0;
  for (const Json& item : items) {
    const auto [type, bytes] = GgufScalarOf(item);
    if (type != item_type) continue;
    all += bytes;
    ++count;
  }
  return testing::BytesOf(kArrayType) + testing::BytesOf(item_type) + testing::BytesOf(count) + all;
}

std::string SafetensorsOfOutline(const Json& outline) {
  Json::Object header = MembersOf(&outline);
  uint64_t end = 0;
  for (auto& [name, entry] : header) {
    if (entry.Find("shape") == nullptr) continue;
    const bool is_wide = entry.Find("dtype") != nullptr && *entry.Find("dtype") == Json("F32");
    const uint64_t start = end;
    end += BytesOfShape(IntegersOf(entry.Find("shape")), is_wide ? WeightType::kF32 : WeightType::kF16);
    if (entry.Find("data_offsets") == nullptr) entry.Set("data_offsets", Json::Array{start, end});
  }
  return testing::BytesOf(Json(std::move(header)).Dump()) + Weights(end);
}

}  // namespace

std::string GgufOfOutline(const Json& outline) {
  testing::GgufBuilder file;
  for (const auto& [key, value] : MembersOf(outline.Find("keys"))) file.pairs.emplace_back(key, GgufValueOf(value));
  for (const auto& [name, entry] : MembersOf(outline.Find("tensors"))) {
    std::vector<uint64_t> shape = IntegersOf(&entry);
    if (shape.empty()) continue;
    const auto type = static_cast<uint32_t>(shape.front());
    shape.erase(shape.begin());
    const uint64_t bytes = BytesOfShape(shape, WeightTypeOfGgufId(type).value_or(WeightType::kF32));
    file.tensors.push_back(
        {name, std::move(shape), type, Weights(bytes, /*negative=*/name.ends_with("ssm_a"))});  // a decay
  }
  return file.Bytes();
}

Folder::Folder() : path_(std::filesystem::temp_directory_path() / "lodger-fuzz-XXXXXX") {
  Require(mkdtemp(path_.data()) != nullptr, "a temporary folder can be made");
}

Folder::~Folder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string Folder::Write(std::string_view name, std::string_view bytes) const {
  const bool is_gguf = name.ends_with(".gguf");
  std::string made;
  if (const auto outline = is_gguf || name.ends_with(".safetensors") ? ContainerIn(bytes) : std::nullopt) {
    made = is_gguf ? GgufOfOutline(*outline) : SafetensorsOfOutline(*outline);
    bytes = made;
  }
  std::string path = *this / name;
  std::error_code ignored;  // one part may have the name of another's folder
  if (name.find('/') != std::string_view::npos) {
    std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  }
  if (std::FILE* file = std::fopen(path.c_str(), "wb")) {
    std::fwrite(bytes.data(), 1, bytes.size(), file);
    std::fclose(file);
  }
  return path;
}

}  // namespace lodger::fuzz
