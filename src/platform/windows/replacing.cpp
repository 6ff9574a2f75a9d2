#include "platform/replacing.h"

namespace lodger {

// Making a symbolic link takes a privilege here, and people do not keep their files behind them.
std::string BehindLinks(const std::string& path) { return path; }

void InheritPermissions(const std::string& /*replacement*/, const std::string& /*original*/) {}

}  // namespace lodger
