// A refusal or a failure, and its JSON in each API. Its message may quote the request, so it is never logged.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace lodger::app::server {

enum class Api { kOpenAi, kAnthropic };

// nginx's status for a client that left. It reaches only the metrics.
inline constexpr int kClientLeft = 499;

inline constexpr const char* kDeviceFailed = "device_failed";

struct ApiError : std::runtime_error {
  ApiError(int http_status, const std::string& message, std::string field = "", std::string name = "")
      : std::runtime_error(message), status(http_status), param(std::move(field)), code(std::move(name)) {}

  int status;
  std::string param;
  std::string code;
};

// The exception that is being handled, whoever threw it.
ApiError CurrentError();

std::string ErrorJson(Api api, const ApiError& error);

}  // namespace lodger::app::server
