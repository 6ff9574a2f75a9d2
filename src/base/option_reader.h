// Reads a JSON object of options, checking each one's kind and range, so that none is ever ignored.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace lodger {

// A null value counts as absent. Faults throw kInvalidArgument and name the option.
class OptionReader {
 public:
  // `options` must outlive the reader, and so must `what` ("The request") and every key.
  OptionReader(const Json& options, std::string_view what);

  const Json* Take(std::string_view key);
  std::optional<bool> Bool(std::string_view key);
  std::optional<std::string> String(std::string_view key);
  std::optional<int64_t> Integer(std::string_view key, int64_t low, int64_t high);
  std::optional<double> Number(std::string_view key, double low, double high);

  // Refuses any key that none of the calls above asked for.
  void RefuseOthers() const;

 private:
  const Json& options_;
  std::string_view what_;
  std::vector<std::string_view> known_;
};

}  // namespace lodger
