# Compiled GPU kernels: where they are kept, and how they get into the library.

# They are the same for every preset and system, so builds share them, under names that follow from their contents.
set(lodger_kernel_cache ${PROJECT_SOURCE_DIR}/build/kernels)
if(NOT "$ENV{LODGER_KERNEL_CACHE}" STREQUAL "")
  file(TO_CMAKE_PATH "$ENV{LODGER_KERNEL_CACHE}" lodger_kernel_cache)
elseif(NOT PROJECT_IS_TOP_LEVEL OR NOT PROJECT_BINARY_DIR MATCHES "/build/[^/]+$")
  set(lodger_kernel_cache ${PROJECT_BINARY_DIR}/kernels) # the sources may be read-only
endif()
set(LODGER_KERNEL_CACHE ${lodger_kernel_cache} CACHE PATH "Where compiled GPU kernels are kept")
set(lodger_kernel_cache ${LODGER_KERNEL_CACHE})

# Adds to `target` the function `std::span<const std::byte> name(size_t index)`, which gives the files that follow.
# `name` has its namespace. Each file starts at a multiple of 16, and a zero comes after it. The assembler reads them,
# which is far quicker than compiling arrays.
function(lodger_embed target name)
  string(REPLACE "::" "_" symbol ${name})
  string(REGEX MATCH "^(.*)::(.*)$" parts ${name})
  set(space ${CMAKE_MATCH_1})
  set(function ${CMAKE_MATCH_2})
  if(WIN32)
    set(enter ".section .rdata,\"dr\"")
    set(leave ".text")
  elseif(APPLE)
    set(enter ".pushsection __TEXT,__const")
    set(leave ".popsection")
  else()
    set(enter ".pushsection .rodata.${symbol},\"a\"\n.globl ${symbol}\n.hidden ${symbol}")
    set(leave ".popsection")
  endif()

  set(table "")
  set(contents "")
  set(index 0)
  foreach(file IN LISTS ARGN)
    set(label ${symbol}_${index})
    string(APPEND table ".long ${label} - ${symbol}, ${label}_end - ${label}\n")
    string(APPEND contents ".balign 16\n${label}:\n.incbin \"${file}\"\n${label}_end:\n.byte 0\n")
    math(EXPR index "${index} + 1")
  endforeach()

  # Zig's cache does not see what the assembler reads, so the source is written when the files exist, with their hashes.
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.cpp)
  set(files ${ARGN})
  file(CONFIGURE OUTPUT ${source}.cmake @ONLY CONTENT [==[
set(files [=[@files@]=])
foreach(file IN LISTS files)
  file(SHA256 "${file}" hash)
  string(APPEND hashes "// ${hash}\n")
endforeach()
file(WRITE [=[@source@]=] "${hashes}" [=[
#include <cstddef>
#include <cstdint>
#include <span>

asm(R"embedded(
@enter@
.balign 16
@symbol@:
@table@@contents@@leave@
)embedded");

extern "C" const uint32_t @symbol@[] asm("@symbol@");

namespace @space@ {
std::span<const std::byte> @function@(size_t index) {
  return {reinterpret_cast<const std::byte*>(@symbol@) + @symbol@[2 * index], @symbol@[2 * index + 1]};
}
}
]=])
]==])
  add_custom_command(OUTPUT ${source} COMMAND ${CMAKE_COMMAND} -P ${source}.cmake DEPENDS ${source}.cmake ${files} VERBATIM)
  target_sources(${target} PRIVATE ${source})
  set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()
