#include "cuda/driver/image.h"

#include <cstdio>
#include <cstring>
#include <string_view>

#include "cuda/driver/state.h"

namespace lodger::stand_in {
namespace {

template <class T>
T Field(const char* start, size_t offset) {
  T value;
  std::memcpy(&value, start + offset, sizeof value);
  return value;
}

struct Section {
  std::string_view name;
  const char* start = nullptr;
  size_t bytes = 0;
};

std::vector<Section> SectionsOf(const char* elf) {
  const auto header = [&](size_t index) {
    return elf + Field<uint64_t>(elf, 0x28) + index * Field<uint16_t>(elf, 0x3a);
  };
  const char* names = elf + Field<uint64_t>(header(Field<uint16_t>(elf, 0x3e)), 0x18);
  std::vector<Section> sections(Field<uint16_t>(elf, 0x3c));
  for (size_t i = 0; i < sections.size(); ++i) {
    sections[i] = {names + Field<uint32_t>(header(i), 0), elf + Field<uint64_t>(header(i), 0x18),
                   Field<uint64_t>(header(i), 0x20)};
  }
  return sections;
}

// Each record is a form, an attribute and 16 bits, which in the form 4 are the size of what follows.
void ReadAttributes(const Section& info, Entry& entry) {
  constexpr char kSized = 4, kMaxThreads = 0x05, kParameterBytes = 0x19;
  for (const char* record = info.start; record < info.start + info.bytes;) {
    const uint16_t value = Field<uint16_t>(record, 2);
    if (record[1] == kMaxThreads) entry.max_threads = Field<uint32_t>(record, 4);
    if (record[1] == kParameterBytes) entry.parameter_bytes = value;
    record += 4 + (record[0] == kSized ? value : 0);
  }
}

Image ReadCubin(const char* elf) {
  constexpr uint16_t kExecutable = 2, kCudaMachine = 190;
  constexpr char kEntryMark = 0x10;
  constexpr size_t kSymbolBytes = 24;
  Require(elf[4] == 2 && Field<uint16_t>(elf, 0x10) == kExecutable && Field<uint16_t>(elf, 0x12) == kCudaMachine,
          CUDA_ERROR_INVALID_IMAGE, "the image is ELF, but not a linked cubin");
  // CUDA 12.8 brought version 8 of the ABI, with other flags. Any driver of CUDA 12 loads the older cubins of CUDA 12.
  const bool newer = elf[8] >= 8;
  Image image = {.architecture = Field<uint8_t>(elf, newer ? 0x31 : 0x30), .least_driver = newer ? 12080 : 12000};
  const std::vector<Section> sections = SectionsOf(elf);
  const auto named = [&](const std::string& name) {
    for (const Section& section : sections) {
      if (section.name == name) return section;
    }
    return Section();
  };
  const Section symbols = named(".symtab");
  for (const char* symbol = symbols.start; symbol < symbols.start + symbols.bytes; symbol += kSymbolBytes) {
    if (!(symbol[5] & kEntryMark)) continue;
    Entry entry = {named(".strtab").start + Field<uint32_t>(symbol, 0)};
    Require(named(".text." + entry.name).bytes > 0, CUDA_ERROR_INVALID_IMAGE, "an entry has no code");
    entry.static_shared_bytes = named(".nv.shared." + entry.name).bytes;
    ReadAttributes(named(".nv.info." + entry.name), entry);
    image.entries.push_back(entry);
  }
  return image;
}

// From the release history in the PTX manual.
int DriverForPtx(int major, int minor) {
  if (major != 8) return (major + 4) * 1000 + minor * 10;
  return 12000 + (minor <= 5 ? minor : minor + 1) * 10;
}

// NOLINTBEGIN(bugprone-unchecked-string-to-number-conversion): a compiler writes these numbers, and they are small.
// A parameter is `.param .u64 NAME`, or `.param .align 4 .b8 NAME[SIZE]`.
size_t ParameterBytes(const std::string& heading) {
  size_t total = 0;
  for (const char* at = heading.c_str(); (at = std::strstr(at, ".param ")); ++at) {
    unsigned alignment = 0, bytes = 0;
    if (std::sscanf(at, ".param .align %u .b8 %*[^[][%u]", &alignment, &bytes) != 2) {
      Require(std::sscanf(at, ".param .%*c%u", &bytes) == 1 && bytes >= 8, CUDA_ERROR_INVALID_PTX,
              "a parameter has no size");
      alignment = bytes /= 8;
    }
    total = (total + alignment - 1) / alignment * alignment + bytes;
  }
  return total;
}

Image ReadPtx(const char* text) {
  Image image = {.is_ptx = true};
  const char* version = std::strstr(text, ".version ");
  const char* target = std::strstr(text, ".target ");
  int major = 0, minor = 0;
  Require(version && std::sscanf(version, ".version %d.%d", &major, &minor) == 2 && target &&
              std::sscanf(target, ".target sm_%d", &image.architecture) == 1,
          CUDA_ERROR_INVALID_IMAGE, "the image is neither a cubin nor PTX");
  image.least_driver = DriverForPtx(major, minor);
  constexpr std::string_view kMark = ".visible .entry ";
  for (const char* at = text; (at = std::strstr(at, kMark.data()));) {
    at += kMark.size();
    const std::string heading(at, std::strcspn(at, "{"));
    Entry entry = {.name = heading.substr(0, heading.find('(')), .parameter_bytes = ParameterBytes(heading)};
    if (const char* bound = std::strstr(heading.c_str(), ".maxntid "))
      std::sscanf(bound, ".maxntid %u", &entry.max_threads);
    image.entries.push_back(entry);
  }
  return image;
}
// NOLINTEND(bugprone-unchecked-string-to-number-conversion)

}  // namespace

Image ReadImage(const void* start) {
  const char* bytes = static_cast<const char*>(start);
  return std::strncmp(bytes, "\177ELF", 4) == 0 ? ReadCubin(bytes) : ReadPtx(bytes);
}

}  // namespace lodger::stand_in
