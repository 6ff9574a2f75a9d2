// For the targets that run a model.
#pragma once

#include "runtime/model_parts.h"

namespace lodger::fuzz {

template <class Stream>
void Drain(Stream& stream) {
  while (!stream.Next(-1).finished) {
  }
}

}  // namespace lodger::fuzz
