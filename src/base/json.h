// A JSON value whose objects keep their keys in the order written.
#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/error.h"

namespace lodger {

class Json {
 public:
  using Array = std::vector<Json>;
  using Member = std::pair<std::string, Json>;
  using Object = std::vector<Member>;

  // A whole number past the int64 range.
  struct BigInteger {
    std::string digits;
    double nearest;
    bool operator==(const BigInteger&) const = default;
  };

  static constexpr size_t kMaxDepth = 128;

  // NOLINTBEGIN(google-explicit-constructor): values convert implicitly, so that documents read as literals.
  Json();
  Json(std::nullptr_t);
  Json(bool value);
  template <std::integral T>
  Json(T value) : value_(static_cast<int64_t>(value)) {}
  Json(double value);
  Json(const char* value);
  Json(std::string_view value);
  Json(std::string value);
  Json(Array value);
  Json(Object value);
  // NOLINTEND(google-explicit-constructor)
  explicit Json(BigInteger value);
  Json(const Json& other);
  Json(Json&& other) noexcept;
  Json& operator=(const Json& other);
  Json& operator=(Json&& other) noexcept;
  ~Json();

  // Throws `code` with a message that names `source` and the line and column. Of a repeated key the last value
  // stands, in the first one's place, as in Python. A whole number past the int64 range keeps its digits.
  static Json Parse(std::string_view text, std::string_view source, ErrorCode code = ErrorCode::kInvalidArgument);

  // Compact text. Reals round-trip; NaN and infinities become null, and broken UTF-8 becomes U+FFFD.
  std::string Dump() const;

  bool is_null() const { return std::holds_alternative<std::monostate>(value_); }
  bool is_bool() const { return std::holds_alternative<bool>(value_); }
  bool is_integer() const { return std::holds_alternative<int64_t>(value_); }
  bool is_real() const { return std::holds_alternative<double>(value_); }
  bool is_big_integer() const { return std::holds_alternative<BigInteger>(value_); }
  bool is_number() const { return is_integer() || is_real() || is_big_integer(); }
  bool is_string() const { return std::holds_alternative<std::string>(value_); }
  bool is_array() const { return std::holds_alternative<Array>(value_); }
  bool is_object() const { return std::holds_alternative<Object>(value_); }
  std::string_view kind_name() const;  // "a string", "an array", ...

  // Each throws kInvalidArgument, saying "<what> must be a string, not an array.", if the value is of another kind.
  bool AsBool(std::string_view what) const;
  int64_t AsInteger(std::string_view what) const;  // 4.0 counts as a whole number
  double AsNumber(std::string_view what) const;
  const std::string& AsString(std::string_view what) const;
  const Array& AsArray(std::string_view what) const;
  const Object& AsObject(std::string_view what) const;

  // These three search the members one by one; iterate over a large object instead.
  const Json* Find(std::string_view key) const;   // null pointer if this is no object or lacks the key
  const Json* Given(std::string_view key) const;  // as Find, but a null value also counts as absent
  void Set(std::string_view key, Json value);     // on an object, or on null, which becomes one

  bool operator==(const Json& other) const;

 private:
  void DumpTo(std::string& out) const;
  template <class T>
  const T& As(std::string_view what, std::string_view expected) const;

  std::variant<std::monostate, bool, int64_t, double, BigInteger, std::string, Array, Object> value_;
};

}  // namespace lodger
