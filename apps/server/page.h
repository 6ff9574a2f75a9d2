// The chat page: the files of page/, which the build puts into the program.
#pragma once

#include <optional>
#include <string_view>

#include "server/http.h"

namespace lodger::app::server {

std::optional<Response> PageFile(std::string_view path);

}  // namespace lodger::app::server
