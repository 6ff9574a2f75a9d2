// Recognising a tensor's bytes again without reading them.
#pragma once

#include <string>

#include "quant/tensor.h"

namespace lodger {

// What the file system says of where the tensor lies, which changes whenever its bytes may have. Empty if that cannot
// be relied on.
std::string PlaceOf(const Tensor& tensor);

// Whether the file has been written to since it was mapped. One that was replaced has not.
bool IsRewritten(const MappedFile& file);

}  // namespace lodger
