// The ways to a GPU that this build has, and how far the environment lets them be taken.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backend/gpu/gpu.h"

namespace lodger {

struct GpuInterface {
  std::string name;   // as in the option
  std::string title;  // as in a sentence
  bool in_build = true;
  bool loads_software_drivers = false;  // so that a search is slow even on a machine with no GPU
  std::function<gpu::Survey()> find;
};

// The one that "cuda" or "cuda:1" names. Empty for any other device.
std::optional<GpuInterface> InterfaceOf(std::string_view device);

struct GpuSystem {
  std::vector<GpuInterface> interfaces;  // in order of preference
  std::function<std::unique_ptr<Backend>(gpu::GpuOptions)> make_backend;
  std::string why_off;  // why only a device that is named may be touched; empty if any may
  bool may_have_gpu = true;
  bool self_test = true;
  bool doctor_tests_software = true;  // which is slow, so the user has to show an interest

  // Loads no driver. Refuses a bad LODGER_GPU or LODGER_SELF_TEST.
  static GpuSystem OfThisMachine();
};

}  // namespace lodger
