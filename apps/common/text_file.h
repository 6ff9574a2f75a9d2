// Text files as people save them.
#pragma once

#include <string>
#include <string_view>

namespace lodger::app {

// Drops a byte order mark, converts UTF-16 that starts with one, and makes every line end "\n". Throws Failure,
// naming `source`, for any other encoding and for binary data.
std::string CleanTextFile(std::string_view bytes, const std::string& source);

}  // namespace lodger::app
