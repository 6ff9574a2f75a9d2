// Plain scalar code, one operation at a time, on one thread: the oracle for every other back end.
#pragma once

#include <memory>

#include "backend/backend.h"

namespace lodger {

std::unique_ptr<Backend> MakeReferenceBackend();

}  // namespace lodger
