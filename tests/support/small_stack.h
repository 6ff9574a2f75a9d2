// Runs code on a thread whose stack is as small as a host program's may be.
#pragma once

#include <gtest/gtest.h>
#include <pthread.h>

#include <functional>

namespace lodger::testing {

// Instrumented and unoptimised frames are several times larger.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || !defined(NDEBUG)
inline constexpr size_t kSmallStackBytes = 4 << 20;
#else
inline constexpr size_t kSmallStackBytes = 256 << 10;
#endif

inline void OnSmallStack(std::function<void()> work, size_t bytes = kSmallStackBytes) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  ASSERT_EQ(pthread_attr_setstacksize(&attributes, bytes), 0);
  const auto run = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  pthread_t thread;
  ASSERT_EQ(pthread_create(&thread, &attributes, run, &work), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

}  // namespace lodger::testing
