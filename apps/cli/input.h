// Text that users hand over in files and pipes.
#pragma once

#include <string>

namespace lodger::app {

inline constexpr const char* kStandardInput = "Standard input";

// All of standard input, byte for byte. If it stays silent, `waiting` is shown once, so a wait never looks like a hang.
std::string ReadStandardInput(const std::string& waiting = "Waiting for standard input to end.");

// The file, or standard input for "-", through CleanTextFile.
std::string ReadText(const std::string& path);

// A Jinja file, or the "chat_template" of a JSON file. It refuses a text that cannot be a template.
std::string ReadChatTemplate(const std::string& path);

// What a message calls that file.
std::string SourceName(const std::string& path);

}  // namespace lodger::app
