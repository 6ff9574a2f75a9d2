#include "formats/gguf_metadata.h"

#include <array>
#include <cmath>

#include "formats/diagnosis.h"
#include "formats/stored_tensor.h"

namespace lodger {
namespace {

constexpr int kMaxArrayDepth = 8;
constexpr uint64_t kMaxArrayLength = uint64_t{1} << 24;  // as long as the longest vocabulary
constexpr uint64_t kLongestShownArray = 16;
constexpr uint64_t kShownOfLongArray = 4;

// By GgufType; 0 where the size varies.
constexpr std::array<uint8_t, 13> kElementBytes = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};

bool IsBool(GgufType type) { return type == GgufType::kBool; }
bool IsString(GgufType type) { return type == GgufType::kString; }
bool IsNumber(GgufType type) { return !IsBool(type) && !IsString(type) && type != GgufType::kArray; }
bool IsInteger(GgufType type) { return IsNumber(type) && type != GgufType::kF32 && type != GgufType::kF64; }

std::string_view KindOf(const GgufEntry& entry) {
  if (IsBool(entry.type)) return entry.is_array ? "an array of booleans" : "a boolean";
  if (IsString(entry.type)) return entry.is_array ? "an array of strings" : "a string";
  if (IsInteger(entry.type)) return entry.is_array ? "an array of whole numbers" : "a whole number";
  if (IsNumber(entry.type)) return entry.is_array ? "an array of real numbers" : "a real number";
  return "an array of arrays";
}

// Walks one value, checking that all of it lies in the file.
class ValueWalker {
 public:
  ValueWalker(GgufCursor& cursor, std::string_view path, std::string_view key)
      : cursor_(&cursor), path_(path), key_(key) {}

  GgufType Type() {
    const auto id = cursor_->Number<uint32_t>();
    if (id >= kElementBytes.size()) Damaged(Concat("has the unknown value type ", id));
    return static_cast<GgufType>(id);
  }

  uint64_t Length() {
    const auto length = cursor_->Number<uint64_t>();
    if (length > kMaxArrayLength) {
      Damaged(Concat("claims ", Grouped(length), " values, and the limit is ", Grouped(kMaxArrayLength)));
    }
    return length;
  }

  // NOLINTNEXTLINE(misc-no-recursion): at most kMaxArrayDepth deep.
  void Skip(GgufType type, uint64_t count, int depth) {
    if (type == GgufType::kString) {
      for (uint64_t i = 0; i < count; ++i) cursor_->String();
    } else if (type == GgufType::kArray) {
      if (depth == kMaxArrayDepth) Damaged(Concat("nests arrays more than ", kMaxArrayDepth, " deep"));
      for (uint64_t i = 0; i < count; ++i) {
        const GgufType inner = Type();
        Skip(inner, Length(), depth + 1);
      }
    } else {
      cursor_->Take(count * kElementBytes[static_cast<size_t>(type)]);
    }
  }

 private:
  [[noreturn]] void Damaged(std::string_view how) const {
    FailDamaged(path_, Concat("the key ", Quoted(key_), " ", how));
  }

  GgufCursor* cursor_;
  std::string_view path_;
  std::string_view key_;
};

template <class T>
T Load(std::string_view elements, size_t index) {
  T value;
  std::memcpy(&value, elements.substr(index * sizeof value).data(), sizeof value);
  return value;
}

// An unsigned value past the range of int64_t wraps.
int64_t IntegerAt(const GgufEntry& entry, size_t index) {
  switch (entry.type) {
    case GgufType::kU8:
      return Load<uint8_t>(entry.elements, index);
    case GgufType::kI8:
      return Load<int8_t>(entry.elements, index);
    case GgufType::kU16:
      return Load<uint16_t>(entry.elements, index);
    case GgufType::kI16:
      return Load<int16_t>(entry.elements, index);
    case GgufType::kU32:
      return Load<uint32_t>(entry.elements, index);
    case GgufType::kI32:
      return Load<int32_t>(entry.elements, index);
    default:
      return Load<int64_t>(entry.elements, index);
  }
}

bool FitsInteger(const GgufEntry& entry, size_t index) {
  return entry.type != GgufType::kU64 || IntegerAt(entry, index) >= 0;
}

double RealAt(const GgufEntry& entry, size_t index) {
  if (entry.type == GgufType::kF32) return Load<float>(entry.elements, index);
  if (entry.type == GgufType::kF64) return Load<double>(entry.elements, index);
  if (entry.type == GgufType::kU64) return static_cast<double>(Load<uint64_t>(entry.elements, index));
  return static_cast<double>(IntegerAt(entry, index));
}

double ShortestRealAt(const GgufEntry& entry, size_t index) {
  const double value = RealAt(entry, index);
  if (entry.type != GgufType::kF32 || !std::isfinite(value)) return value;
  return Json::Parse(Concat(static_cast<float>(value)), entry.key).AsNumber(entry.key);
}

std::string_view TakeString(std::string_view& elements) {
  const std::string_view text = elements.substr(sizeof(uint64_t), Load<uint64_t>(elements, 0));
  elements.remove_prefix(sizeof(uint64_t) + text.size());
  return text;
}

Json::Array FirstValues(const GgufEntry& entry, uint64_t count) {
  Json::Array values;
  std::string_view rest = entry.elements;
  for (size_t i = 0; i < count; ++i) {
    if (IsString(entry.type)) {
      values.emplace_back(TakeString(rest));
    } else if (IsBool(entry.type)) {
      values.emplace_back(entry.elements[i] != 0);
    } else if (IsInteger(entry.type) && FitsInteger(entry, i)) {
      values.emplace_back(IntegerAt(entry, i));
    } else if (IsInteger(entry.type)) {
      values.emplace_back(Json::BigInteger{Concat(Load<uint64_t>(entry.elements, i)), RealAt(entry, i)});
    } else {
      values.emplace_back(ShortestRealAt(entry, i));
    }
  }
  return values;
}

Json DescribeValue(const GgufEntry& entry, uint64_t longest) {
  const bool nested = entry.type == GgufType::kArray;
  if (!entry.is_array) return FirstValues(entry, 1).front();
  if (entry.count <= longest && !nested) return FirstValues(entry, entry.count);
  Json summary;
  summary.Set("count", entry.count);
  summary.Set("first", FirstValues(entry, nested ? 0 : kShownOfLongArray));
  return summary;
}

}  // namespace

GgufCursor::GgufCursor(const MappedFile& file) : file_(&file), bytes_(AsText(file.bytes())) {}

void GgufCursor::FailPastEnd() const {
  Fail(ErrorCode::kBadModel, file_->path(), " is cut short or damaged: the part of its header at byte ",
       Grouped(offset_), " runs past the file's ", Grouped(bytes_.size()), " bytes. Download it again.");
}

GgufMetadata::GgufMetadata(std::shared_ptr<const MappedFile> file, GgufCursor& cursor, uint64_t count)
    : file_(std::move(file)) {
  for (uint64_t i = 0; i < count; ++i) {
    const size_t start = cursor.offset();
    GgufEntry entry{.key = cursor.String()};
    if (entry.key.empty()) FailDamaged(path(), Concat("the metadata key at byte ", Grouped(start), " is empty"));
    if (!index_.emplace(entry.key, entries_.size()).second) {
      FailDamaged(path(), Concat("the key ", Quoted(entry.key), " appears twice"));
    }
    ValueWalker walker(cursor, path(), entry.key);
    entry.type = walker.Type();
    entry.is_array = entry.type == GgufType::kArray;
    if (entry.is_array) {
      entry.type = walker.Type();
      entry.count = walker.Length();
    }
    const size_t first_element = cursor.offset();
    walker.Skip(entry.type, entry.count, 1);
    entry.elements = cursor.Since(first_element);
    entry.record = cursor.Since(start);
    entries_.push_back(entry);
  }
}

Json GgufMetadata::Describe() const { return Section("", kLongestShownArray); }

Json GgufMetadata::Section(std::string_view prefix, uint64_t longest) const {
  // As JSON a value of one byte takes 48. Describe, with its few values of each key, cannot pass this.
  constexpr uint64_t kMaxValues = 1 << 20;
  Json::Object members;
  uint64_t values = 0;
  for (const GgufEntry& entry : entries_) {
    if (!entry.key.starts_with(prefix)) continue;
    values += entry.count <= longest ? entry.count : 0;
    if (values > kMaxValues) {
      Fail(ErrorCode::kLimit, "In ", path(), ", the keys that begin with ", Quoted(prefix), " have more than ",
           Grouped(kMaxValues), " values. Convert the model again.");
    }
    members.emplace_back(entry.key.substr(prefix.size()), DescribeValue(entry, longest));
  }
  return members;
}

const GgufEntry* GgufMetadata::Find(std::string_view key, bool (*accepts)(GgufType), Count count,
                                    std::string_view wanted) const {
  const auto found = index_.find(key);
  if (found == index_.end()) return nullptr;
  const GgufEntry& entry = entries_[found->second];
  const bool any_type_fits = entry.count == 0;
  if ((entry.is_array && count == Count::kOne) || !(accepts(entry.type) || any_type_fits)) {
    FailDamaged(path(), Concat("the key ", Quoted(key), " must be ", wanted, ", not ", KindOf(entry)));
  }
  return &entry;
}

int64_t GgufMetadata::CheckedInteger(const GgufEntry& entry, size_t index) const {
  if (!FitsInteger(entry, index)) FailDamaged(path(), Concat("the key ", Quoted(entry.key), " is impossibly large"));
  return IntegerAt(entry, index);
}

bool GgufMetadata::Has(std::string_view key) const { return index_.contains(key); }

std::optional<bool> GgufMetadata::Bool(std::string_view key) const {
  const GgufEntry* entry = Find(key, IsBool, Count::kOne, "a boolean");
  if (entry == nullptr) return std::nullopt;
  return entry->elements[0] != 0;
}

std::optional<int64_t> GgufMetadata::Integer(std::string_view key) const {
  const GgufEntry* entry = Find(key, IsInteger, Count::kOne, "a whole number");
  if (entry == nullptr) return std::nullopt;
  return CheckedInteger(*entry, 0);
}

std::optional<double> GgufMetadata::Real(std::string_view key) const {
  const GgufEntry* entry = Find(key, IsNumber, Count::kOne, "a number");
  if (entry == nullptr) return std::nullopt;
  return ShortestRealAt(*entry, 0);
}

std::optional<std::string_view> GgufMetadata::String(std::string_view key) const {
  const GgufEntry* entry = Find(key, IsString, Count::kOne, "a string");
  if (entry == nullptr) return std::nullopt;
  return entry->elements.substr(sizeof(uint64_t));
}

std::optional<std::vector<int64_t>> GgufMetadata::Integers(std::string_view key) const {
  const GgufEntry* entry = Find(key, IsInteger, Count::kAny, "whole numbers");
  if (entry == nullptr) return std::nullopt;
  std::vector<int64_t> values(entry->count);
  for (size_t i = 0; i < values.size(); ++i) values[i] = CheckedInteger(*entry, i);
  return values;
}

std::optional<std::vector<float>> GgufMetadata::Reals(std::string_view key) const {
  const GgufEntry* entry = Find(key, IsNumber, Count::kAny, "numbers");
  if (entry == nullptr) return std::nullopt;
  std::vector<float> values(entry->count);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(RealAt(*entry, i));
  return values;
}

std::optional<std::vector<std::string_view>> GgufMetadata::Strings(std::string_view key) const {
  const GgufEntry* entry = Find(key, IsString, Count::kAny, "strings");
  if (entry == nullptr) return std::nullopt;
  std::vector<std::string_view> values;
  values.reserve(entry->count);
  std::string_view rest = entry->elements;
  for (uint64_t i = 0; i < entry->count; ++i) values.push_back(TakeString(rest));
  return values;
}

}  // namespace lodger
