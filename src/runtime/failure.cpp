#include "runtime/failure.h"

#include <new>
#include <stdexcept>
#include <system_error>

namespace lodger {

Failure Failure::Current() noexcept {
  try {
    try {
      throw;
    } catch (const Error& error) {
      return {error.code(), error.what()};
    } catch (const std::bad_alloc&) {
      return {};
    } catch (const std::length_error&) {
      return {};
    } catch (const std::system_error& error) {
      // What starting a thread throws.
      const bool exhausted = error.code() == std::errc::resource_unavailable_try_again;
      return {exhausted ? ErrorCode::kOutOfMemory : ErrorCode::kInternal,
              Concat("The system refused a thread or a lock (", error.what(),
                     "). Free some memory, or use fewer threads.")};
    } catch (const std::exception& error) {
      return {ErrorCode::kInternal, Concat("Lodger has a bug; please report it: ", error.what())};
    } catch (...) {
      return {ErrorCode::kInternal, "Lodger has a bug; please report it: an exception of unknown type."};
    }
  } catch (...) {
    return {};
  }
}

Failure Failure::Cancelled() noexcept {
  try {
    return {ErrorCode::kCancelled, "The work was cancelled."};
  } catch (...) {
    return {};
  }
}

void Failure::Throw() const {
  if (message.empty()) throw std::bad_alloc();
  throw Error(code, message);
}

}  // namespace lodger
