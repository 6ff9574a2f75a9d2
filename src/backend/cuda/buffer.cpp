#include "backend/cuda/buffer.h"

#include <algorithm>

#include "base/error.h"

namespace lodger::cuda {

Buffer::Buffer(const Context& context, size_t bytes, gpu::Memory memory) : context_(context) {
  const Driver& driver = context.driver();
  const bool on_device = memory == gpu::Memory::kDevice;
  const size_t size = std::max<size_t>(bytes, 4);  // the driver refuses 0
  const CUresult result = context.Within(
      [&] { return on_device ? driver.allocate(&address_, size) : driver.allocate_host(&host_, size, 0); });
  if (result != CUDA_SUCCESS) {
    context.Check(result,
                  Concat("taking ", Grouped(bytes), on_device ? " bytes" : " bytes of the host's locked memory"));
  }
}

Buffer::~Buffer() {
  context_.Quietly([&] {
    if (host_ != nullptr) {
      context_.driver().release_host(host_);
    } else {
      context_.driver().release(address_);
    }
  });
}

}  // namespace lodger::cuda
