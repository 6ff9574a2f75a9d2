#include "cli/sections.h"

#include "common/output.h"
#include "common/text.h"

namespace lodger::app {

std::string Shown(const Json& value) {
  return OneLine(value.is_string() ? value.Text() : value.Dump(), kValueCharacters);
}

std::string ShownMembers(const Json& object) {
  std::vector<std::string> parts;
  for (const auto& [key, value] : object.Members()) {
    if (value.is_array() || value.is_object() || key.starts_with("weight_cache")) continue;
    parts.push_back(OneLine(Join(Split(key, '_'), " ")) + " " + Shown(value));
  }
  return Join(parts, ", ");
}

void PrintSection(const std::string& title, Rows rows, const std::string& alignment) {
  if (rows.empty()) return;
  for (auto& row : rows) row.insert(row.begin(), "");
  Print("\n" + title + "\n" + Table(rows, "l" + alignment));
}

}  // namespace lodger::app
