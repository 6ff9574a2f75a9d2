// What each system's half of platform/file.h has in common.
#pragma once

#include <cstdint>
#include <string>

namespace lodger {

// The system would take the path to end there.
void RequireNoNul(const std::string& path);

[[noreturn]] void FailNotRegular(const std::string& path);
[[noreturn]] void FailTooLarge(const std::string& path, uint64_t max_bytes);

// An unused name that ends in AtomicFile::kSuffix.
std::string TemporaryPathBeside(const std::string& path);

}  // namespace lodger
