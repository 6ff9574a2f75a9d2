#include "formats/diagnosis.h"

#include <algorithm>
#include <array>

#include "base/utf8.h"

namespace lodger {
namespace {

struct Signature {
  std::string_view start;
  std::string_view meaning;
};

constexpr std::string_view kOldGgml = "in one of the GGML formats that came before GGUF. Download a GGUF file instead.";
constexpr std::array<Signature, 7> kOtherFormats = {{
    {"lmgg", kOldGgml},
    {"fmgg", kOldGgml},
    {"tjgg", kOldGgml},
    {"algg", kOldGgml},
    {"PK\x03\x04", "a ZIP archive or a PyTorch checkpoint. Use a GGUF file or a folder with safetensors weights."},
    {"\x80\x02", "a Python pickle. Use a GGUF file or a folder with safetensors weights."},
    {"\x1f\x8b", "compressed with gzip. Unpack it first."},
}};

// Where text begins, after any byte order mark and blank space.
std::string_view Opening(std::string_view bytes) {
  bytes = bytes.substr(bytes.starts_with("\xef\xbb\xbf") ? 3 : 0, 1024);
  return bytes.substr(std::min(bytes.find_first_not_of(" \t\r\n"), bytes.size()));
}

bool IsWebPage(std::string_view opening) {
  const std::string lower = AsciiLower(opening.substr(0, 16));
  return lower.starts_with("<!doctype") || lower.starts_with("<html") || lower.starts_with("<head") ||
         lower.starts_with("<?xml");
}

}  // namespace

void FailCutShort(const MappedFile& file, std::string_view part, uint64_t end) {
  Fail(ErrorCode::kBadModel, file.path(), " is cut short: ", part, " ends at byte ", Grouped(end),
       ", but the file has ", Grouped(file.bytes().size()), ". Download it again.");
}

void FailToExpress(std::string_view what) {
  Fail(ErrorCode::kUnsupported, "A GGUF file cannot express ", what, ". Run the model from its folder instead.");
}

void FailDamaged(std::string_view path, std::string_view how) {
  Fail(ErrorCode::kBadModel, path, " is damaged: ", how, ". Download or convert it again.");
}

void FailDamaged(const StoredTensor& tensor, std::string_view how) {
  FailDamaged(tensor.file->path(), Concat("tensor ", Quoted(tensor.name), " ", how));
}

void FailDamaged(const Tensor& tensor, std::string_view how) {
  FailDamaged(PathOf(tensor), Concat("tensor ", Quoted(tensor.name), " ", how));
}

std::string_view PathOf(const Tensor& tensor) {
  return tensor.file ? std::string_view(tensor.file->path()) : "The model";
}

void RefuseFailedDownload(std::string_view path, std::string_view bytes) {
  if (bytes.empty()) Fail(ErrorCode::kBadModel, path, " is cut short: it is empty. Download it again.");
  const std::string_view opening = Opening(bytes);
  if (opening.starts_with("version https://git-lfs")) {
    Fail(ErrorCode::kBadModel, path, " is a Git LFS pointer, not the file itself. Run \"git lfs pull\" in its folder.");
  }
  if (IsWebPage(opening)) {
    Fail(ErrorCode::kBadModel, path,
         " is an HTML page or a server's error message. Download the file itself, not the page about it.");
  }
  if (bytes.substr(0, 64).find_first_not_of('\0') == std::string_view::npos && bytes.size() >= 64) {
    Fail(ErrorCode::kBadModel, path, " begins with zeros, as an unfinished download does. Download it again.");
  }
}

void FailNotGguf(const MappedFile& file) {
  const std::string& path = file.path();
  const std::string_view bytes = AsText(file.bytes());
  RefuseFailedDownload(path, bytes);
  if (std::string_view("GGUF").starts_with(bytes)) FailCutShort(file, "the signature", 4);
  if (bytes.size() > 8 && bytes.substr(4).starts_with(std::string_view("\0\0\0\0{", 5))) {
    Fail(ErrorCode::kBadModel, path, " is a safetensors file, which holds only weights. Give the folder that holds it",
         " with config.json and tokenizer.json.");
  }
  for (const Signature& other : kOtherFormats) {
    if (bytes.starts_with(other.start)) Fail(ErrorCode::kBadModel, path, " is not a GGUF file: it is ", other.meaning);
  }
  Fail(ErrorCode::kBadModel, path, " is not a GGUF file: it begins with ", Quoted(bytes.substr(0, 32)),
       ". Give a GGUF file or a Hugging Face model's folder.");
}

}  // namespace lodger
