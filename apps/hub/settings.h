// The environment variables of huggingface_hub, read as it reads them.
#pragma once

#include <string>

namespace lodger::app::hub {

std::string CacheFolder();
// Without a final slash.
std::string Endpoint();
// Empty if there is none.
std::string Token();
bool IsOffline();
int TimeoutSeconds();

}  // namespace lodger::app::hub
