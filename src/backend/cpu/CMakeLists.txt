file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(lodger_backend_cpu STATIC ${sources})
target_link_libraries(lodger_backend_cpu PUBLIC lodger_plan)

# Compiles one instruction set's kernels into `target`. They are optimised in every build, because unoptimised they are
# too slow to test. The sanitizers are left to the portable set, which runs the same source.
function(lodger_kernels target name)
  add_library(${target}_${name} OBJECT isa/${name}.cpp)
  set_target_properties(${target}_${name} PROPERTIES UNITY_BUILD OFF)
  target_link_libraries(${target}_${name} PRIVATE lodger_plan)
  target_compile_options(${target}_${name} PRIVATE -O2 -g0 -fno-math-errno ${ARGN})
  if(NOT name STREQUAL portable)
    set_target_properties(${target}_${name} PROPERTIES LODGER_UNSANITIZED ON)
  elseif(LODGER_SANITIZE)
    target_compile_options(${target}_${name} PRIVATE "SHELL:-O1 -fno-sanitize=null,alignment,pointer-overflow,object-size")
  endif()
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:${target}_${name}>)
endfunction()

lodger_kernels(lodger_backend_cpu portable)

if(LODGER_SANITIZE MATCHES fuzzer)
  # The other sets would run unchecked, and counting the kernels' branches would only slow the fuzzers.
  target_compile_definitions(lodger_backend_cpu PRIVATE LODGER_ONLY_PORTABLE)
  target_compile_options(lodger_backend_cpu_portable PRIVATE -fno-sanitize=fuzzer-no-link,undefined)
  return()
endif()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|ARM64)$")
  set(extended -march=armv8.2-a) # the oldest architecture that may have these extensions
  if(LODGER_ZIG)
    set(extended -mcpu=generic) # Zig takes only the names of CPUs
  endif()
  lodger_kernels(lodger_backend_cpu neon)
  lodger_kernels(lodger_backend_cpu dotprod ${extended}+dotprod)
  lodger_kernels(lodger_backend_cpu i8mm ${extended}+dotprod+i8mm)
  return()
endif()

set(avx2 -mavx2 -mfma -mf16c)
lodger_kernels(lodger_backend_cpu avx2 ${avx2})
lodger_kernels(lodger_backend_cpu avx_vnni ${avx2})
lodger_kernels(lodger_backend_cpu avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 raises these falsely inside its own AVX-512 header.
  target_compile_options(lodger_backend_cpu_avx512 PRIVATE -Wno-uninitialized -Wno-maybe-uninitialized)
endif()
if(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  target_compile_options(lodger_backend_cpu_avx_vnni PRIVATE -mavxvnni) # its assembler checks
endif()

if(LODGER_BUILD_TESTS AND NOT LODGER_SANITIZE)
  add_library(lodger_backend_cpu_emulated STATIC)
  target_compile_definitions(lodger_backend_cpu_emulated INTERFACE LODGER_HAS_EMULATED_KERNELS)
  foreach(name avx_vnni avx512)
    # At -O1, unrolling SIMDe's loops takes minutes.
    lodger_kernels(lodger_backend_cpu_emulated ${name} ${avx2} -DLODGER_EMULATED -Og -Wno-psabi)
    target_link_libraries(lodger_backend_cpu_emulated_${name} PRIVATE lodger_simde)
  endforeach()
endif()
