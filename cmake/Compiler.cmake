# How every file of the project is compiled.

if(MSVC OR CMAKE_CXX_SIMULATE_ID STREQUAL "MSVC")
  message(FATAL_ERROR "Lodger cannot be built with Visual C++ or against its runtime. Use MinGW-w64's GCC or Clang, or "
                      "Zig with -DCMAKE_TOOLCHAIN_FILE=cmake/Zig.cmake -DLODGER_TARGET=x86_64-windows-gnu. "
                      "Programs built with Visual C++ can use the resulting lodger.dll. See docs/platforms.md.")
endif()

if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_C_STANDARD 99)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# The folder, within src/platform and apps/os, that holds the code for this system.
if(WIN32)
  set(lodger_system windows)
else()
  set(lodger_system posix)
endif()

# Most of a file's compile time goes to the standard library's headers and templates, so a target's files are compiled
# as one. Two files of a folder can therefore not use one name, even in an unnamed namespace.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# -O3 doubles the build time and gains nothing outside the loops that ask for it.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

# A project that adds Lodger may have no build type, which is CMake's default, and would get a very slow library.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  string(APPEND CMAKE_CXX_FLAGS " ${CMAKE_CXX_FLAGS_RELEASE}")
endif()

# Contraction would let the compiler decide where to round, and results must not depend on the compiler.
add_compile_options(-ffp-contract=off)
if(NOT WIN32)
  add_compile_options(-ffunction-sections -fdata-sections) # in PE files the unwind tables keep every function anyway
endif()
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options(-Wno-restrict) # GCC 12 raises it falsely inside std::string
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-subobject-linkage>) # it takes an included source for a header
endif()
if(WIN32)
  # With the runtimes inside, a program or library imports only DLLs of the system.
  add_link_options(-static $<$<CONFIG:Release>:-s>)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # GCC cannot align the stack for AVX on Windows, yet spills registers as if it had.
    add_compile_options(-Wa,-muse-unaligned-vector-move)
  endif()
endif()
if(LODGER_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()
if(LODGER_SANITIZE)
  set(level -O1)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # GCC takes half as long again to instrument at -O1, which only the modules named in src/CMakeLists.txt earn back.
    # These warnings need the optimiser's knowledge, so they are left to plain builds.
    set(level -Og -Wno-maybe-uninitialized -Wno-format-truncation -Wno-format-overflow -Wno-stringop-overflow
              -Wno-stringop-overread -Wno-array-bounds)
  endif()
  # A target marked LODGER_UNSANITIZED is compiled just as in a plain build, so ccache has it already.
  foreach(option -fsanitize=${LODGER_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer ${level} -g1
                 -UNDEBUG -D_GLIBCXX_ASSERTIONS)
    add_compile_options($<$<NOT:$<BOOL:$<TARGET_PROPERTY:LODGER_UNSANITIZED>>>:${option}>)
  endforeach()
  add_link_options(-fsanitize=${LODGER_SANITIZE})
endif()

find_package(Threads REQUIRED)

# A static library needs only the headers of those that it links, so they can all be compiled at once.
set(CMAKE_OPTIMIZE_DEPENDENCIES ON)

# With paths relative to the checkout, a clone in another folder finds the same cache entries.
find_program(LODGER_CCACHE ccache)
if(LODGER_CCACHE AND PROJECT_IS_TOP_LEVEL AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1
                                  ${LODGER_CCACHE})
endif()
