// Recognising a tensor's bytes again without reading them.
#pragma once

#include <string>

#include "quant/tensor.h"

namespace lodger {

// What the file system says of where the tensor lies, which changes whenever its bytes may have. Empty if that cannot
// be relied on.
std::string PlaceOf(const Tensor& tensor);

}  // namespace lodger
