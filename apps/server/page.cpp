#include "server/page.h"

#include <array>
#include <initializer_list>
#include <utility>

namespace lodger::app::server {
namespace {

using TextPair = std::pair<std::string_view, std::string_view>;

constexpr std::array<TextPair, 6> kContentTypes = {{{".html", "text/html; charset=utf-8"},
                                                    {".js", "text/javascript; charset=utf-8"},
                                                    {".css", "text/css; charset=utf-8"},
                                                    {".svg", "image/svg+xml"},
                                                    {".png", "image/png"},
                                                    {".ico", "image/x-icon"}}};

// Even if a model's output became markup, it could run nothing, load nothing and send nothing elsewhere.
constexpr const char* kPagePolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

}  // namespace

std::optional<Response> PageFile(std::string_view path) {
  const std::initializer_list<TextPair> files = {
#include "page_files.inc"
  };
  for (const auto& [name, bytes] : files) {
    if (name != (path == "/" ? "/index.html" : path)) continue;
    for (const auto& [ending, type] : kContentTypes) {
      if (!name.ends_with(ending)) continue;
      return Response{.content_type = std::string(type),
                      .body = std::string(bytes),
                      .headers = {{"Content-Security-Policy", kPagePolicy}, {"Referrer-Policy", "no-referrer"}}};
    }
  }
  return std::nullopt;
}

}  // namespace lodger::app::server
