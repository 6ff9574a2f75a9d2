// Makes GGUF files for tests, sound or not. It shares no code with the library's reader or writer.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace lodger::testing {

template <class T>
std::string BytesOf(const T& value) {
  if constexpr (std::is_convertible_v<T, std::string_view>) {
    const std::string_view text = value;
    return BytesOf(uint64_t{text.size()}).append(text);
  } else {
    return {reinterpret_cast<const char*>(&value), sizeof value};
  }
}

template <class T>
std::string BytesOfEach(const std::vector<T>& values) {
  std::string bytes;
  for (const T& value : values) bytes += BytesOf(value);
  return bytes;
}

template <class T>
constexpr uint32_t GgufTypeOf() {
  if constexpr (std::is_convertible_v<T, std::string_view>) {
    return 8;
  } else if constexpr (std::is_same_v<T, bool>) {
    return 7;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? 6 : 12;
  } else {
    return (sizeof(T) == 8 ? 10 : sizeof(T) / 2 * 2) + (std::is_signed_v<T> ? 1 : 0);
  }
}

struct GgufBuilder {
  struct Tensor {
    std::string name;
    std::vector<uint64_t> shape;  // outermost first: {rows, columns}
    uint32_t type = 0;            // GGUF's id
    std::string bytes;
  };

  uint32_t version = 3;
  size_t alignment = 32;                                   // setting "general.alignment" to match is up to the caller
  std::vector<std::pair<std::string, std::string>> pairs;  // a key, then its type and value as bytes
  std::vector<Tensor> tensors;

  // The C++ type picks the GGUF type: 1U is a uint32, 1.0F a float32. Each Set replaces any earlier value.
  template <class T>
  GgufBuilder& Set(const std::string& key, const T& value) {
    return SetBytes(key, BytesOf(GgufTypeOf<T>()) + BytesOf(value));
  }
  template <class T>
  GgufBuilder& Set(const std::string& key, const std::vector<T>& values) {
    return SetBytes(key,
                    BytesOf(9U) + BytesOf(GgufTypeOf<T>()) + BytesOf(uint64_t{values.size()}) + BytesOfEach(values));
  }
  GgufBuilder& SetBytes(const std::string& key, std::string type_and_value) {
    Remove(key).pairs.emplace_back(key, std::move(type_and_value));
    return *this;
  }

  GgufBuilder& SetTensor(const std::string& name, std::vector<uint64_t> shape, uint32_t type, std::string bytes) {
    Remove(name).tensors.push_back({name, std::move(shape), type, std::move(bytes)});
    return *this;
  }
  GgufBuilder& SetFloats(const std::string& name, std::vector<uint64_t> shape, const std::vector<float>& values) {
    return SetTensor(name, std::move(shape), 0, BytesOfEach(values));
  }

  // Takes a key or a tensor's name.
  GgufBuilder& Remove(const std::string& name) {
    std::erase_if(pairs, [&](const auto& pair) { return pair.first == name; });
    std::erase_if(tensors, [&](const Tensor& tensor) { return tensor.name == name; });
    return *this;
  }

  std::string Bytes() const {
    const auto pad = [&](std::string& bytes) {
      bytes.append((alignment - bytes.size() % alignment) % alignment, '\0');
    };
    std::string header =
        "GGUF" + BytesOf(version) + BytesOf(uint64_t{tensors.size()}) + BytesOf(uint64_t{pairs.size()});
    for (const auto& [key, value] : pairs) header += BytesOf(key) + value;
    std::string data;
    for (const Tensor& tensor : tensors) {
      header += BytesOf(tensor.name) + BytesOf(static_cast<uint32_t>(tensor.shape.size()));
      for (size_t i = tensor.shape.size(); i-- > 0;) header += BytesOf(tensor.shape[i]);
      header += BytesOf(tensor.type) + BytesOf(uint64_t{data.size()});
      pad(data += tensor.bytes);
    }
    if (!tensors.empty()) pad(header);
    return header + data;
  }
};

}  // namespace lodger::testing
