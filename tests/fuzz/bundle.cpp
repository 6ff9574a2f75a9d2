#include "fuzz/bundle.h"

#include <algorithm>

namespace lodger::fuzz {
namespace {

constexpr std::string_view kBeforeName = "\n==> ";
constexpr std::string_view kAfterName = " <==\n";

bool IsPlainPath(std::string_view name) {
  constexpr std::string_view kAllowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./";
  return !name.empty() && name.size() < 100 && name.find_first_not_of(kAllowed) == std::string_view::npos &&
         !name.starts_with('/') && name.find("..") == std::string_view::npos;
}

}  // namespace

Bundle::Bundle(std::string_view input) {
  for (size_t start = input.find(kBeforeName); start != std::string_view::npos;) {
    start += kBeforeName.size();
    const size_t end = input.find(kBeforeName, start);
    const std::string_view part = input.substr(start, end - start);
    const size_t name_size = part.find(kAfterName);
    if (name_size != std::string_view::npos && IsPlainPath(part.substr(0, name_size))) {
      parts.push_back(
          {std::string(part.substr(0, name_size)), std::string(part.substr(name_size + kAfterName.size()))});
    }
    start = end;
  }
}

std::string Bundle::Bytes() const {
  std::string bytes;
  for (const Part& part : parts) bytes += Concat(kBeforeName, part.name, kAfterName, part.bytes);
  return bytes;
}

const std::string* Bundle::Find(std::string_view name) const {
  const auto found = std::ranges::find(parts, name, &Part::name);
  return found != parts.end() ? &found->bytes : nullptr;
}

std::string Bundle::Text(std::string_view name) const { return Find(name) != nullptr ? *Find(name) : ""; }

Json Bundle::Parsed(std::string_view name) const {
  return Find(name) != nullptr ? Json::Parse(*Find(name), name) : Json();
}

std::optional<Json> ContainerIn(std::string_view text) {
  if (!text.starts_with("{\"") && !text.starts_with('[') && text != "{}") return std::nullopt;
  try {
    return Json::Parse(text, "The part");
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace lodger::fuzz
