// A thin C++17 layer over lodger.h, which documents every call: handles are owned, and errors are thrown.
#ifndef LODGER_LODGER_CXX_H_
#define LODGER_LODGER_CXX_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lodger/lodger.h"

namespace lodger {
inline namespace v1 {

class Error : public std::runtime_error {
 public:
  Error(int32_t code, const char* message) : std::runtime_error(message), code_(code) {}
  int32_t code() const noexcept { return code_; }  // one of LODGER_ERROR_*

 private:
  int32_t code_;
};

namespace internal {

inline void Check(lodger_error* error) {
  const std::unique_ptr<lodger_error, void (*)(lodger_error*)> owned(error, lodger_error_free);
  if (error != nullptr) throw Error(lodger_error_code(error), lodger_error_message(error));
}

// Frees the buffer.
template <class Container>
Container Take(lodger_buffer* buffer) {
  const std::unique_ptr<lodger_buffer, void (*)(lodger_buffer*)> owned(buffer, lodger_buffer_free);
  const auto* items = static_cast<const typename Container::value_type*>(lodger_buffer_data(buffer));
  const uint64_t count = lodger_buffer_size(buffer) / sizeof *items;
  return Container(items, items + count);
}

// Calls a function whose last parameter receives a buffer.
template <class Container, class Function, class... Arguments>
Container Fetch(Function function, Arguments... arguments) {
  lodger_buffer* buffer = nullptr;
  Check(function(arguments..., &buffer));
  return Take<Container>(buffer);
}

class Handle {
 public:
  using Release = lodger_error* (*)(uint64_t);
  Handle(uint64_t value, Release release) noexcept : value_(value), release_(release) {}
  Handle(Handle&& other) noexcept : value_(std::exchange(other.value_, 0)), release_(other.release_) {}
  Handle& operator=(Handle&& other) noexcept {
    Handle taken(std::move(other));
    std::swap(value_, taken.value_);
    return *this;
  }
  ~Handle() {
    if (value_ != 0) lodger_error_free(release_(value_));
  }
  uint64_t get() const noexcept { return value_; }

 private:
  uint64_t value_;
  Release release_;
};

}  // namespace internal

// A reply, or the vectors or scores of texts. It keeps its model alive, and destroying it stops its work.
class Stream {
 public:
  struct Update {
    std::optional<std::string> event;  // JSON; absent after a time-out, or once the last event has been taken
    bool finished = false;
  };

  explicit Stream(lodger_stream owned) noexcept : handle_(owned, lodger_stream_release) {}
  lodger_stream handle() const noexcept { return handle_.get(); }

  Update Next(int32_t timeout_ms = -1) const {
    lodger_buffer* event = nullptr;
    int32_t finished = 0;
    internal::Check(lodger_stream_next(handle(), timeout_ms, &event, &finished));
    if (event == nullptr) return {std::nullopt, finished != 0};
    return {internal::Take<std::string>(event), finished != 0};
  }
  std::vector<float> Values() const { return internal::Fetch<std::vector<float>>(lodger_stream_values, handle()); }
  void Cancel() const { internal::Check(lodger_stream_cancel(handle())); }

 private:
  internal::Handle handle_;
};

// Options, requests and descriptions are JSON text. Any thread may make any call.
class Model {
 public:
  explicit Model(std::string_view path, std::string_view options = {})
      : handle_(Open(lodger_model_open, path.data(), path.size(), options.data(), options.size()),
                lodger_model_release) {}
  Model(int32_t descriptor, uint64_t offset, uint64_t size, std::string_view options = {})
      : handle_(Open(lodger_model_open_descriptor, descriptor, offset, size, options.data(), options.size()),
                lodger_model_release) {}
  lodger_model handle() const noexcept { return handle_.get(); }

  void Load() const { internal::Check(lodger_model_load(handle())); }
  double Progress() const {
    double fraction = 0;
    internal::Check(lodger_model_progress(handle(), &fraction));
    return fraction;
  }
  std::string Describe(std::string_view options = {}) const {
    return internal::Fetch<std::string>(lodger_model_describe, handle(), options.data(), options.size());
  }
  std::string AddLora(std::string_view lora) const {
    return internal::Fetch<std::string>(lodger_model_add_lora, handle(), lora.data(), lora.size());
  }
  void Trim() const { internal::Check(lodger_model_trim(handle())); }
  void Close() const { internal::Check(lodger_model_close(handle())); }

  std::vector<int32_t> Tokenize(std::string_view text, uint32_t flags = 0) const {
    return internal::Fetch<std::vector<int32_t>>(lodger_tokenize, handle(), text.data(), text.size(), flags);
  }
  std::string Detokenize(const std::vector<int32_t>& tokens, uint32_t flags = 0) const {
    return internal::Fetch<std::string>(lodger_detokenize, handle(), tokens.data(), tokens.size(), flags);
  }
  std::string RenderPrompt(std::string_view request) const {
    return internal::Fetch<std::string>(lodger_render_prompt, handle(), request.data(), request.size());
  }

  Stream Generate(std::string_view request) const { return Start(lodger_generate, request); }
  Stream Embed(std::string_view request) const { return Start(lodger_embed, request); }
  Stream Rerank(std::string_view request) const { return Start(lodger_rerank, request); }
  std::vector<float> Logits(const std::vector<int32_t>& tokens, uint64_t first) const {
    return internal::Fetch<std::vector<float>>(lodger_logits, handle(), tokens.data(), tokens.size(), first);
  }

  std::string SaveConversation(std::string_view path, std::string_view request) const {
    return internal::Fetch<std::string>(lodger_conversation_save, handle(), path.data(), path.size(), request.data(),
                                        request.size());
  }
  std::string RestoreConversation(std::string_view path, std::string_view request = {}) const {
    return internal::Fetch<std::string>(lodger_conversation_restore, handle(), path.data(), path.size(), request.data(),
                                        request.size());
  }

  std::string Bench(std::string_view options = {}) const {
    return internal::Fetch<std::string>(lodger_bench, handle(), options.data(), options.size());
  }
  void Save(std::string_view path) const { internal::Check(lodger_model_save(handle(), path.data(), path.size())); }

 private:
  template <class Function, class... Arguments>
  static lodger_model Open(Function function, Arguments... arguments) {
    lodger_model model = 0;
    internal::Check(function(arguments..., &model));
    return model;
  }

  Stream Start(decltype(lodger_generate)* function, std::string_view request) const {
    lodger_stream stream = 0;
    internal::Check(function(handle(), request.data(), request.size(), &stream));
    return Stream(stream);
  }

  internal::Handle handle_;
};

inline std::string Doctor() { return internal::Fetch<std::string>(lodger_doctor); }

}  // namespace v1
}  // namespace lodger

#endif  // LODGER_LODGER_CXX_H_
