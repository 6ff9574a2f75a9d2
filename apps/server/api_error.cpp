#include "server/api_error.h"

#include "common/json.h"
#include "lodger/lodger.hpp"

namespace lodger::app::server {
namespace {

ApiError FromLibrary(const Error& error) {
  switch (error.code()) {
    case LODGER_ERROR_INVALID_ARGUMENT:
    case LODGER_ERROR_TEMPLATE:
    case LODGER_ERROR_LIMIT:
      return {400, error.what()};
    case LODGER_ERROR_UNSUPPORTED:
      return {400, error.what(), "", "unsupported_parameter"};
    case LODGER_ERROR_CONTEXT_FULL:
      return {400, error.what(), "", "context_length_exceeded"};
    case LODGER_ERROR_BUSY:
      return {429, error.what(), "", "rate_limit_exceeded"};
    case LODGER_ERROR_OUT_OF_MEMORY:
      return {503, error.what()};
    case LODGER_ERROR_DEVICE:
      return {503, error.what(), "", kDeviceFailed};
    default:
      return {500, error.what()};
  }
}

const char* TypeOf(Api api, int status) {
  if (status == 401) return "authentication_error";
  if (status == 403) return "permission_error";
  if (status == 429) return "rate_limit_error";
  if (api == Api::kOpenAi) return status < 500 ? "invalid_request_error" : "server_error";
  if (status == 404) return "not_found_error";
  if (status == 413) return "request_too_large";
  if (status == 503) return "overloaded_error";
  if (status == 504) return "timeout_error";
  return status < 500 ? "invalid_request_error" : "api_error";
}

}  // namespace

ApiError CurrentError() {
  try {
    throw;
  } catch (const ApiError& error) {
    return error;
  } catch (const Error& error) {
    return FromLibrary(error);
  } catch (const std::bad_alloc&) {
    return {503, "The server is out of memory. Try again shortly."};
  } catch (const std::exception& error) {
    return {500, error.what()};
  }
}

std::string ErrorJson(Api api, const ApiError& error) {
  JsonObject details;
  details.Add("type", JsonString(TypeOf(api, error.status))).Add("message", JsonString(error.what()));
  if (api == Api::kAnthropic) return JsonObject().Add("type", R"("error")").Add("error", details.Dump()).Dump();
  details.Add("param", error.param.empty() ? "null" : JsonString(error.param));
  details.Add("code", error.code.empty() ? "null" : JsonString(error.code));
  return JsonObject().Add("error", details.Dump()).Dump();
}

}  // namespace lodger::app::server
