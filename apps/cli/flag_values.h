// The values of flags, from what people type to what the library takes. Each function throws UsageError.
#pragma once

#include <string>
#include <vector>

#include "cli/commands.h"

namespace lodger::app {

// These give JSON text.
std::string NumberOf(const std::string& flag, const std::string& text);
// `bare_unit` is what the complaint calls a number that has no unit.
std::string BytesOf(const std::string& flag, const std::string& text, const char* bare_unit = "bytes");
std::string ObjectOf(const std::string& flag, const std::string& text);
const char* SwitchOf(const std::string& flag, const std::string& text);
std::string LogitBiasOf(const std::vector<std::string>& values);

bool IsNumber(const std::string& text);
// In bytes, from a size or a number of MB.
uint64_t ServerMemoryOf(const std::string& text);
std::string CheckedText(const std::string& name, const std::string& text);
// PATH or NAME=PATH. `wanted` begins the complaint about anything else.
NamedPath NamedPathOf(const std::string& word, const std::string& wanted);

}  // namespace lodger::app
