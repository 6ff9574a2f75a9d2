// The library's descriptions and results, as tables for people to read.
#pragma once

#include <string>
#include <vector>

#include "common/json.h"

namespace lodger::app {

using Rows = std::vector<std::vector<std::string>>;

inline constexpr size_t kValueCharacters = 70;

// On one line, and cut after kValueCharacters.
std::string Shown(const Json& value);
// "a 1, b 2"
std::string ShownMembers(const Json& object);

// An indented Table under its title; nothing if there are no rows.
void PrintSection(const std::string& title, Rows rows, const std::string& alignment = "");

}  // namespace lodger::app
