// The calls of ModelParts that add and choose adapters.

#include "runtime/model_parts.h"

namespace lodger {

Adapters& ModelParts::adapters() {
  return adapters_.Get([&] { return std::make_unique<Adapters>(options_.lora, *files_, blueprint()); });
}

void ModelParts::AddAdapter(const Json& lora, const Report& report) {
  const AdapterSource source = AdapterSource::Parse(lora);
  Loaded* running = ready();
  adapters().Add(source, *files_, blueprint(), running != nullptr ? &running->engine : nullptr, report);
}

AdapterChoice ModelParts::ChooseAdapter(const Json& request) {
  AdapterChoice choice = adapters().Choose(request);
  if (choice.use.number == kNoAdapter) return choice;
  Engine& engine = loaded().engine;
  adapters().LoadInto(engine, blueprint(), choice.use.number);
  return choice;
}

}  // namespace lodger
