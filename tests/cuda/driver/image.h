// Reads what NVIDIA's compiler made, as far as a driver needs to before it runs it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace lodger::stand_in {

struct Entry {
  std::string name;
  uint32_t max_threads = 1024;
  size_t static_shared_bytes = 0;
  size_t parameter_bytes = 0;  // with their padding
};

struct Image {
  bool is_ptx = false;
  int architecture = 0;  // 75 for sm_75
  int least_driver = 0;  // as cuDriverGetVersion gives it
  std::vector<Entry> entries;
};

// A cubin, or PTX that ends with a NUL. Throws a Failure for anything else.
Image ReadImage(const void* start);

}  // namespace lodger::stand_in
