# A toolchain file that builds with the NDK in ANDROID_NDK_HOME. -DANDROID_ABI=x86_64 picks the other ABI.

set(lodger_ndk_toolchain "$ENV{ANDROID_NDK_HOME}/build/cmake/android.toolchain.cmake")
if(NOT EXISTS "${lodger_ndk_toolchain}")
  message(FATAL_ERROR "There is no NDK. Install version 28 or later with Android's SDK Manager, and set ANDROID_NDK_HOME.")
endif()

if(NOT ANDROID_ABI)
  set(ANDROID_ABI arm64-v8a)
endif()
set(ANDROID_PLATFORM android-26)
set(ANDROID_STL c++_static)
include("${lodger_ndk_toolchain}")
