// For the targets that run a model.
#pragma once

#include "runtime/model_parts.h"

namespace lodger::fuzz {

// Options that touch no GPU and no cache. Naming the memory saves a look at the system's files.
inline Json SmallLoad() {
  return Json::Object{{"device", "cpu"}, {"threads", 1}, {"no_cache", true}, {"available_memory", 256 << 20}};
}

template <class Stream>
void Drain(Stream& stream) {
  while (!stream.Next(-1).finished) {
  }
}

}  // namespace lodger::fuzz
