#include "plan/ports.h"

namespace lodger {
namespace {

Ports PortsOf(EmbedStep& step) { return {{}, {&step.output}}; }
Ports PortsOf(NormStep& step) { return {{&step.input, &step.gate, &step.residual}, {&step.output}}; }
Ports PortsOf(ConvolveStep& step) { return {{&step.input}, {&step.output}, true}; }
Ports PortsOf(ScanStep& step) { return {{&step.mixed, &step.decays, &step.strengths}, {&step.output}, true}; }
Ports PortsOf(ExpertsStep& step) { return {{&step.input, &step.scores, &step.residual}, {&step.output}}; }
Ports PortsOf(AttentionStep& step) { return {{&step.queries}, {&step.output}}; }
Ports PortsOf(ElementwiseStep& step) { return {{&step.first, &step.second}, {&step.output}}; }
Ports PortsOf(RopeStoreStep& step) {
  return {{&step.queries, &step.keys, &step.values}, {&step.rotated_queries}, step.state >= 0};
}
Ports PortsOf(LinearStep& step) {
  Ports ports{{&step.input}, {}};
  for (Projection& projection : step.projections) {
    ports.inputs.push_back(&projection.residual);
    ports.outputs.push_back(&projection.output);
  }
  return ports;
}

}  // namespace

std::vector<Ports> PortsOf(std::vector<Step>& steps) {
  std::vector<Ports> all;
  for (Step& step : steps) {
    Ports& ports = all.emplace_back(std::visit([](auto& work) { return PortsOf(work); }, step.work));
    const auto unused = [](const BufferId* id) { return *id == kNoBuffer; };
    std::erase_if(ports.inputs, unused);
    std::erase_if(ports.outputs, unused);
  }
  return all;
}

}  // namespace lodger
