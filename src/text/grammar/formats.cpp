#include "text/grammar/formats.h"

#include <algorithm>

namespace lodger::grammar {
namespace {

constexpr std::string_view kDate =
    "(([1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])-"
    "((0[13578]|1[02])-(0[1-9]|[12][0-9]|3[01])|(0[469]|11)-(0[1-9]|[12][0-9]|30)|02-(0[1-9]|1[0-9]|2[0-8]))|"
    "([0-9]{2}(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00)-02-29)";
constexpr std::string_view kTime =
    R"(([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](\.[0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9]))";
constexpr std::string_view kOctet = "(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])";
constexpr std::string_view kPointer = "(/([^/~]|~[01])*)*";

// Formats that tell a program how to use a value, and that any string or number fits.
constexpr std::string_view kHints[] = {
    "binary", "password", "path",  "file-path", "directory-path", "text",  "textarea", "markdown", "html",
    "string", "enum",     "float", "double",    "decimal",        "int32", "int64",    "uint32",   "uint64",
};

// RFC 3339's, in which no unit between two others is left out.
std::string DurationPattern() {
  const std::string_view n = "[0-9]{1,6}";
  const std::string time = Concat("T(", n, "H(", n, "M(", n, "S)?)?|", n, "M(", n, "S)?|", n, "S)");
  return Concat("P((", n, "Y(", n, "M(", n, "D)?)?|", n, "M(", n, "D)?|", n, "D)(", time, ")?|", time, "|", n, "W)");
}

// Up to 63 characters. Hyphens in the third and fourth places would promise valid Punycode.
std::string LabelPattern() {
  const std::string_view end = "[A-Za-z0-9]";
  const std::string_view inner = "[A-Za-z0-9-]";
  return Concat(end, "(", end, "|", inner, "(", end, "(", inner, "{0,59}", end, ")?|-", end, "(", inner, "{0,58}", end,
                ")?))?");
}

std::string Ipv4Pattern() { return Concat(kOctet, "(\\.", kOctet, "){3}"); }

std::string Ipv6Pattern() {
  const std::string_view group = "[0-9A-Fa-f]{1,4}";
  const std::string last_two = Concat("(", group, ":", group, "|", Ipv4Pattern(), ")");
  const auto shortened = [&](int before) {
    return before == 0 ? std::string("::") : Concat("((", group, ":){0,", before - 1, "}", group, ")?::");
  };
  std::string ways = Concat("(", group, ":){6}", last_two, "|", shortened(6), group, "|", shortened(7));
  for (int before = 0; before <= 5; ++before) {
    ways += Concat("|", shortened(before), "(", group, ":){", 5 - before, "}", last_two);
  }
  return Concat("(", ways, ")");
}

std::string UuidPattern(std::string_view version, std::string_view variant) {
  const std::string_view x = "[0-9A-Fa-f]";
  return Concat(x, "{8}-", x, "{4}-", version, x, "{3}-", variant, x, "{3}-", x, "{12}");
}

// RFC 3986's, with a host that is a name or an address, and a port that exists.
std::string UriPattern(bool or_relative) {
  const auto character = [](std::string_view more) {
    return Concat("([A-Za-z0-9._~!$&'()*+,;=", more, "-]|%[0-9A-Fa-f]{2})");
  };
  const std::string_view port = "([0-9]{1,4}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])";
  const std::string path = Concat("(/", character(":@/"), "*)?");
  const std::string authority =
      Concat("//(", character(":"), "+@)?([A-Za-z0-9][A-Za-z0-9._-]*|\\[", Ipv6Pattern(), "\\])(:", port, ")?", path);
  const std::string rootless = Concat(character(":@"), character(":@/"), "*");
  const std::string absolute =
      Concat("[A-Za-z][A-Za-z0-9+.-]{0,31}:(", authority, "|/?", rootless, ")|file:///", character(":@/"), "*");
  const std::string relative = Concat("|", authority, "|/(", rootless, ")?|", character("@"), "+", path, "|");
  return Concat("(", absolute, or_relative ? relative : "", ")(\\?", character(":@/?"), "*)?(#", character(":@/?"),
                "*)?");
}

}  // namespace

std::optional<Format> FindFormat(std::string_view name) {
  if (name == "date") return Format{std::string(kDate)};
  if (name == "time") return Format{std::string(kTime)};
  if (name == "date-time") return Format{Concat(kDate, "T", kTime)};
  if (name == "duration") return Format{DurationPattern()};
  if (name == "hostname" || name == "idn-hostname")
    return Format{Concat(LabelPattern(), "(\\.", LabelPattern(), ")*"), 253};
  if (name == "email" || name == "idn-email") {
    const std::string_view word = "[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+";
    return Format{Concat(word, "(\\.", word, ")*@(", LabelPattern(), "\\.)+[A-Za-z]{2,63}"), 254};
  }
  if (name == "ipv4") return Format{Ipv4Pattern()};
  if (name == "ipv6") return Format{Ipv6Pattern()};
  if (name == "ipvanyaddress") return Format{Concat(Ipv4Pattern(), "|", Ipv6Pattern())};
  if (name == "uuid") return Format{UuidPattern("[0-9A-Fa-f]", "[0-9A-Fa-f]")};
  if (name.size() == 5 && name.starts_with("uuid") && name[4] >= '1' && name[4] <= '8') {
    return Format{UuidPattern(name.substr(4), "[89ABab]")};
  }
  if (name == "uri" || name == "iri" || name == "url") return Format{UriPattern(false)};
  if (name == "uri-reference" || name == "iri-reference") return Format{UriPattern(true)};
  if (name == "json-pointer") return Format{std::string(kPointer)};
  if (name == "base64" || name == "byte") {
    return Format{"([A-Za-z0-9+/]{4})*([A-Za-z0-9+/][AQgw]==|[A-Za-z0-9+/]{2}[AEIMQUYcgkosw048]=)?"};
  }
  return std::ranges::find(kHints, name) != std::end(kHints) ? std::optional(Format{}) : std::nullopt;
}

}  // namespace lodger::grammar
