#include "text/template/syntax.h"

namespace lodger::jinja {
namespace {

const Symbol* FindOutside(const Scope& scope, std::string_view name) {
  for (const Scope* outer = scope.parent; outer != nullptr; outer = outer->parent) {
    const auto found = outer->symbols.find(name);
    if (found != outer->symbols.end()) return &found->second;
  }
  return nullptr;
}

}  // namespace

Symbol& Scope::Mention(std::string_view name, Use use) {
  Symbol& symbol = symbols.try_emplace(std::string(name), Symbol{.first_use = use}).first->second;
  if (use == Use::kParameter) symbol.first_use = use;
  symbol.written = symbol.written || use != Use::kRead;
  return symbol;
}

void Program::ResolveNames() {
  for (Scope& scope : scopes) {
    for (auto& [name, symbol] : scope.symbols) {
      const Symbol* outer = FindOutside(scope, name);
      // A scope that sets a name before it reads it hides the caller's variable, even from the scopes inside it.
      const bool fresh = symbol.first_use == Use::kParameter || (symbol.first_use == Use::kWrite && outer == nullptr);
      if (!fresh) {
        symbol.address = outer != nullptr
                             ? outer->address
                             : Address{.index = variables.try_emplace(name, variables.size()).first->second};
      }
      if (!symbol.written) continue;
      if (!fresh) scope.copies.push_back({scope.slots, symbol.address});
      symbol.address = {scope.depth, scope.slots++};
    }
  }
}

}  // namespace lodger::jinja
