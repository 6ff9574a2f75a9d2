// Python's three format languages. What a format string writes itself keeps that string's origin.
#pragma once

#include <ctime>

#include "text/template/value.h"

namespace lodger::jinja {

// format % values
Value FormatWithPercent(Budget& budget, const Value& format, const Value& values);
// format.format(arguments)
Value FormatWithBraces(Budget& budget, const Value& format, const Arguments& arguments);
// strftime in the C locale, for a time without a zone.
Value FormatTime(Budget& budget, const Value& format, const std::tm& time);

}  // namespace lodger::jinja
