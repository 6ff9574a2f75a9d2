// The kernels, compiled for the host. The stand-in runs one in place of the image's entry of the same name.
#pragma once

#include <cstddef>
#include <span>
#include <type_traits>
#include <utility>

namespace lodger::stand_in {

struct Parameter {
  size_t bytes;
  size_t alignment;
  bool is_pointer;
};

struct HostKernel {
  const char* name;
  int architecture;  // it serves images for this one and later, until a kernel of the same name does
  std::span<const Parameter> parameters;
  void (*run)(void* const* parameters);
};

std::span<const HostKernel> HostKernels();

template <auto kEntry>
struct Hosted;

template <class... Parameters, void (*kEntry)(Parameters...)>
struct Hosted<kEntry> {
  static constexpr Parameter kParameters[] = {
      {sizeof(Parameters), alignof(Parameters), std::is_pointer_v<Parameters>}...};

  static void Run(void* const* values) { Call(values, std::index_sequence_for<Parameters...>()); }

  template <size_t... kIndex>
  static void Call(void* const* values, std::index_sequence<kIndex...>) {
    kEntry(*static_cast<const Parameters*>(values[kIndex])...);
  }

  static constexpr HostKernel Named(const char* name, int architecture) {
    return {name, architecture, kParameters, Run};
  }
};

}  // namespace lodger::stand_in
