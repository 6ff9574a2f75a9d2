// The date and time on the user's clock.
#pragma once

#include <ctime>

namespace lodger {

std::tm LocalTime();

}  // namespace lodger
