// The native methods of lodger.NativeModel. Each is one call of the C API: handles are longs and text is UTF-8 bytes,
// because JNI's own strings are not UTF-8. It uses nothing of the C++ runtime.
#include <jni.h>

#include <cstdint>
#include <cstring>

#include "lodger/lodger.h"

#ifdef _WIN32
#include <windows.h>
#define LODGER_JNI(type, name) extern "C" __declspec(dllexport) type Java_lodger_NativeModel_##name
#else
#include <dlfcn.h>
#define LODGER_JNI(type, name) extern "C" __attribute__((visibility("default"))) type Java_lodger_NativeModel_##name
#endif

namespace {

// clang-format off
#define LODGER_FUNCTIONS(X)                                                                                       \
  X(error_code) X(error_message) X(error_free) X(buffer_data) X(buffer_size) X(buffer_free) X(doctor)             \
  X(model_open) X(model_open_descriptor) X(model_load) X(model_progress) X(model_describe) X(model_trim)          \
  X(model_close) X(model_release) X(model_save) X(tokenize) X(detokenize) X(render_prompt) X(generate)            \
  X(embed) X(rerank) X(stream_next) X(stream_values) X(stream_release) X(logits) X(bench)                        \
  X(model_add_lora) X(conversation_save) X(conversation_restore)
// clang-format on

// Filled once by `bind`, before any other method can be called.
struct {
#define LODGER_FIELD(name) decltype(&lodger_##name) name;  // NOLINT(bugprone-macro-parentheses)
  LODGER_FUNCTIONS(LODGER_FIELD)
} api;

template <class Array>
struct Kind;

#define LODGER_KIND(Java, Type, Name)                                       \
  template <>                                                               \
  struct Kind<Java> {                                                       \
    using Item = Type;                                                      \
    static constexpr auto kNew = &JNIEnv::New##Name##Array;                 \
    static constexpr auto kSet = &JNIEnv::Set##Name##ArrayRegion;           \
    static constexpr auto kGet = &JNIEnv::Get##Name##ArrayElements;         \
    static constexpr auto kRelease = &JNIEnv::Release##Name##ArrayElements; \
  }
LODGER_KIND(jbyteArray, jbyte, Byte);
LODGER_KIND(jintArray, jint, Int);
LODGER_KIND(jfloatArray, jfloat, Float);

void ThrowNamed(JNIEnv* env, const char* name, const char* ascii_message) {
  if (jclass type = env->FindClass(name)) env->ThrowNew(type, ascii_message);
}

// Null if the JVM has no room, and then an exception is pending.
template <class Array>
Array NewArray(JNIEnv* env, const void* data, uint64_t bytes) {
  using Item = Kind<Array>::Item;
  const uint64_t count = bytes / sizeof(Item);
  if (count > INT32_MAX) {
    ThrowNamed(env, "java/lang/OutOfMemoryError", "The result is too long for an array");
    return nullptr;
  }
  Array array = (env->*Kind<Array>::kNew)(static_cast<jsize>(count));
  if (array != nullptr) (env->*Kind<Array>::kSet)(array, 0, static_cast<jsize>(count), static_cast<const Item*>(data));
  return array;
}

jbyteArray NewText(JNIEnv* env, const char* text) { return NewArray<jbyteArray>(env, text, std::strlen(text)); }

// Frees the error, and leaves its exception pending.
bool Succeeded(JNIEnv* env, lodger_error* error) {
  if (error == nullptr) return true;
  const jint code = api.error_code(error);
  jbyteArray message = NewText(env, api.error_message(error));
  api.error_free(error);
  jclass type = message != nullptr ? env->FindClass("lodger/NativeModel") : nullptr;
  if (jmethodID raise = type != nullptr ? env->GetStaticMethodID(type, "raise", "(I[B)V") : nullptr) {
    env->CallStaticVoidMethod(type, raise, code, message);
  }
  return false;
}

// An array argument for the length of a call. It is false if the JVM had no room, and then an exception is pending.
template <class Array, class Seen>
class Argument {
 public:
  Argument(JNIEnv* env, Array array) : env_(env), array_(array) {
    if (env->ExceptionCheck()) return;
    size_ = env->GetArrayLength(array);
    items_ = (env->*Kind<Array>::kGet)(array, nullptr);
  }
  Argument(const Argument&) = delete;
  Argument& operator=(const Argument&) = delete;
  ~Argument() {
    if (items_ != nullptr) (env_->*Kind<Array>::kRelease)(array_, items_, JNI_ABORT);
  }

  explicit operator bool() const { return !env_->ExceptionCheck(); }
  const Seen* data() const { return reinterpret_cast<const Seen*>(items_); }
  uint64_t size() const { return size_; }

 private:
  JNIEnv* env_;
  Array array_;
  Kind<Array>::Item* items_ = nullptr;
  uint64_t size_ = 0;
};

using Text = Argument<jbyteArray, char>;
using Tokens = Argument<jintArray, int32_t>;

// Makes a call whose last argument receives a buffer, and gives the contents.
template <class Array = jbyteArray, class Function, class... Arguments>
Array Fetch(JNIEnv* env, Function function, Arguments... arguments) {
  lodger_buffer* buffer = nullptr;
  if (!Succeeded(env, function(arguments..., &buffer)) || buffer == nullptr) return nullptr;
  Array array = NewArray<Array>(env, api.buffer_data(buffer), api.buffer_size(buffer));
  api.buffer_free(buffer);
  return array;
}

// Makes a call whose last argument receives a number, and gives that.
template <class Number, class Function, class... Arguments>
Number Read(JNIEnv* env, Function function, Arguments... arguments) {
  Number number = 0;
  Succeeded(env, function(arguments..., &number));
  return number;
}

template <class Function>
jbyteArray Ask(JNIEnv* env, Function function, jlong model, jbyteArray json) {
  const Text text(env, json);
  return text ? Fetch(env, function, model, text.data(), text.size()) : nullptr;
}

jbyteArray UseConversation(JNIEnv* env, decltype(api.conversation_save) function, jlong model, jbyteArray path,
                           jbyteArray request) {
  const Text name(env, path), json(env, request);
  return json ? Fetch(env, function, model, name.data(), name.size(), json.data(), json.size()) : nullptr;
}

jlong StartStream(JNIEnv* env, decltype(api.generate) function, jlong model, jbyteArray request) {
  const Text json(env, request);
  return json ? Read<lodger_stream>(env, function, model, json.data(), json.size()) : 0;
}

#ifdef _WIN32
void* OpenLibrary(const char* path) {
  wchar_t wide[32768];
  if (MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, 32768) == 0) return nullptr;
  return LoadLibraryExW(wide, nullptr, LOAD_WITH_ALTERED_SEARCH_PATH);
}
void* FindFunction(void* library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}
jbyteArray OpenProblem(JNIEnv* env) {
  char message[64];
  DWORD_PTR code = GetLastError();
  FormatMessageA(FORMAT_MESSAGE_FROM_STRING | FORMAT_MESSAGE_ARGUMENT_ARRAY, "Windows error %1!u!", 0, 0, message,
                 sizeof message, reinterpret_cast<va_list*>(&code));
  return NewText(env, message);
}
#else
void* OpenLibrary(const char* path) { return dlopen(path, RTLD_NOW | RTLD_LOCAL); }
void* FindFunction(void* library, const char* name) { return dlsym(library, name); }
jbyteArray OpenProblem(JNIEnv* env) { return NewText(env, dlerror()); }
#endif

}  // namespace

// `path` ends with a zero byte. Gives null, or what is wrong. The library is never closed: its threads may be running.
LODGER_JNI(jbyteArray, bind)(JNIEnv* env, jclass, jbyteArray path) {
  const Text text(env, path);
  if (!text) return nullptr;
  void* library = OpenLibrary(text.data());
  if (library == nullptr) return OpenProblem(env);
#define LODGER_FIND(name)                                                                  \
  api.name = reinterpret_cast<decltype(api.name)>(FindFunction(library, "lodger_" #name)); \
  if (api.name == nullptr) return NewText(env, "it has no function lodger_" #name);
  LODGER_FUNCTIONS(LODGER_FIND)
  return nullptr;
}

LODGER_JNI(jbyteArray, doctor)(JNIEnv* env, jclass) { return Fetch(env, api.doctor); }

LODGER_JNI(jlong, open)(JNIEnv* env, jclass, jbyteArray path, jbyteArray options) {
  const Text name(env, path), json(env, options);
  return json ? Read<lodger_model>(env, api.model_open, name.data(), name.size(), json.data(), json.size()) : 0;
}

LODGER_JNI(jlong, openDescriptor)(JNIEnv* env, jclass, jint descriptor, jlong offset, jlong size, jbyteArray options) {
  const Text json(env, options);
  return json ? Read<lodger_model>(env, api.model_open_descriptor, descriptor, offset, size, json.data(), json.size())
              : 0;
}

LODGER_JNI(void, release)(JNIEnv* env, jclass, jlong model) { Succeeded(env, api.model_release(model)); }

LODGER_JNI(void, load)(JNIEnv* env, jobject, jlong model) { Succeeded(env, api.model_load(model)); }

LODGER_JNI(void, trim)(JNIEnv* env, jobject, jlong model) { Succeeded(env, api.model_trim(model)); }

LODGER_JNI(void, close)(JNIEnv* env, jobject, jlong model) { Succeeded(env, api.model_close(model)); }

LODGER_JNI(jdouble, progress)(JNIEnv* env, jobject, jlong model) {
  return Read<double>(env, api.model_progress, model);
}

LODGER_JNI(jbyteArray, describe)(JNIEnv* env, jobject, jlong model, jbyteArray options) {
  return Ask(env, api.model_describe, model, options);
}

LODGER_JNI(jbyteArray, bench)(JNIEnv* env, jobject, jlong model, jbyteArray options) {
  return Ask(env, api.bench, model, options);
}

LODGER_JNI(jbyteArray, renderPrompt)(JNIEnv* env, jobject, jlong model, jbyteArray request) {
  return Ask(env, api.render_prompt, model, request);
}

LODGER_JNI(void, save)(JNIEnv* env, jobject, jlong model, jbyteArray path) {
  if (const Text name(env, path); name) Succeeded(env, api.model_save(model, name.data(), name.size()));
}

LODGER_JNI(jbyteArray, addLora)(JNIEnv* env, jobject, jlong model, jbyteArray lora) {
  return Ask(env, api.model_add_lora, model, lora);
}

LODGER_JNI(jbyteArray, saveConversation)(JNIEnv* env, jobject, jlong model, jbyteArray path, jbyteArray request) {
  return UseConversation(env, api.conversation_save, model, path, request);
}

LODGER_JNI(jbyteArray, restoreConversation)(JNIEnv* env, jobject, jlong model, jbyteArray path, jbyteArray request) {
  return UseConversation(env, api.conversation_restore, model, path, request);
}

LODGER_JNI(jintArray, tokenize)(JNIEnv* env, jobject, jlong model, jbyteArray text, jboolean special, jboolean bos) {
  const Text input(env, text);
  const uint32_t flags = (special ? LODGER_TOKENS_SPECIAL : 0) | (bos ? LODGER_TOKENS_ADD_BOS : 0);
  return input ? Fetch<jintArray>(env, api.tokenize, model, input.data(), input.size(), flags) : nullptr;
}

LODGER_JNI(jbyteArray, detokenize)(JNIEnv* env, jobject, jlong model, jintArray tokens, jboolean special) {
  const Tokens ids(env, tokens);
  return ids ? Fetch(env, api.detokenize, model, ids.data(), ids.size(), special ? LODGER_TOKENS_SPECIAL : 0) : nullptr;
}

LODGER_JNI(jfloatArray, logits)(JNIEnv* env, jobject, jlong model, jintArray tokens, jint first) {
  const Tokens ids(env, tokens);
  return ids ? Fetch<jfloatArray>(env, api.logits, model, ids.data(), ids.size(), first) : nullptr;
}

LODGER_JNI(jlong, generate)(JNIEnv* env, jobject, jlong model, jbyteArray request) {
  return StartStream(env, api.generate, model, request);
}

LODGER_JNI(jlong, embed)(JNIEnv* env, jobject, jlong model, jbyteArray request) {
  return StartStream(env, api.embed, model, request);
}

LODGER_JNI(jlong, rerank)(JNIEnv* env, jobject, jlong model, jbyteArray request) {
  return StartStream(env, api.rerank, model, request);
}

// Waits for the next event. The last one says so itself.
LODGER_JNI(jbyteArray, nextEvent)(JNIEnv* env, jobject, jlong stream) {
  int32_t finished = 0;
  return Fetch(env, [&](lodger_buffer** event) { return api.stream_next(stream, -1, event, &finished); });
}

LODGER_JNI(jfloatArray, streamValues)(JNIEnv* env, jobject, jlong stream) {
  return Fetch<jfloatArray>(env, api.stream_values, stream);
}

LODGER_JNI(void, releaseStream)(JNIEnv* env, jobject, jlong stream) { Succeeded(env, api.stream_release(stream)); }
