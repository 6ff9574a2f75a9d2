#include "platform/local_time.h"

#include "base/error.h"

namespace lodger {

std::tm LocalTime() {
  const std::time_t now = std::time(nullptr);
  std::tm time{};
#ifdef _WIN32
  const bool known = localtime_s(&time, &now) == 0;
#else
  const bool known = localtime_r(&now, &time) != nullptr;
#endif
  if (!known) Fail(ErrorCode::kIo, "The system cannot tell the local time.");
  return time;
}

}  // namespace lodger
