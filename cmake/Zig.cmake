# A toolchain file that builds with Zig's Clang, for the target in LODGER_TARGET, such as aarch64-linux-gnu.2.28.
# Zig brings each system's headers and C++ runtime, and links against any version of glibc.

list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES LODGER_TARGET LODGER_ZIG)
if(NOT LODGER_TARGET MATCHES "^(x86_64|aarch64)-(linux|windows|macos)")
  message(FATAL_ERROR "LODGER_TARGET is \"${LODGER_TARGET}\". Give one of Zig's targets, such as x86_64-windows-gnu.")
endif()
set(CMAKE_SYSTEM_PROCESSOR ${CMAKE_MATCH_1})
if(CMAKE_MATCH_2 STREQUAL "linux")
  set(CMAKE_SYSTEM_NAME Linux)
elseif(CMAKE_MATCH_2 STREQUAL "windows")
  set(CMAKE_SYSTEM_NAME Windows)
else()
  set(CMAKE_SYSTEM_NAME Darwin)
endif()

# The Python package's build backend puts the packages that it installed on CMAKE_PREFIX_PATH.
file(GLOB venv_packages ${CMAKE_CURRENT_LIST_DIR}/../build/venv/lib/python*/site-packages)
find_program(LODGER_ZIG zig HINTS ${venv_packages} PATH_SUFFIXES ziglang)
if(NOT LODGER_ZIG)
  message(FATAL_ERROR "Zig is not installed. `make build PRESET=...` installs it, or LODGER_ZIG can name a copy.")
endif()

foreach(language C CXX)
  set(CMAKE_${language}_COMPILER_TARGET ${LODGER_TARGET})
  # For Windows, CMake replaces the ARCHIVE_ rules with ones that need a separate ar.
  set(CMAKE_${language}_CREATE_STATIC_LIBRARY "<CMAKE_COMMAND> -E rm -f <TARGET>"
                                              "\"${LODGER_ZIG}\" ar qcs <TARGET> <OBJECTS>")
  set(CMAKE_${language}_FLAGS_INIT "-g0 -fno-sanitize=undefined") # Zig adds both unasked
  set(CMAKE_${language}_LINKER_DEPFILE_SUPPORTED FALSE)
endforeach()

# Zig takes minutes to compile its C++ runtime for each way of linking, so CMake's probes link as all else does.
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-O2 -s")
endforeach()

set(CMAKE_C_COMPILER ${LODGER_ZIG} cc)
set(CMAKE_CXX_COMPILER ${LODGER_ZIG} c++)
set(CMAKE_CXX_COMPILER_LAUNCHER "") # Zig has a cache of its own
