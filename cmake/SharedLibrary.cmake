# How liblodger is linked: it exports the C API alone, and brings its own C++ runtime.

include(CheckCXXSourceCompiles)

function(lodger_seal_library target)
  # The ABI only grows, so every version keeps the name that programs built against 0.1 ask for.
  set_target_properties(${target} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0.1)
  if(WIN32)
    set_target_properties(${target} PROPERTIES PREFIX "")
    if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
      # See src/platform/windows/toolchain.cpp.
      target_link_options(${target} PRIVATE LINKER:--wrap=__imp_AddVectoredExceptionHandler)
    endif()
  endif()
  if(NOT CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
    return()
  endif()

  set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${exports})
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:--gc-sections)

  # A sanitizer has to intercept the runtime's allocations and exceptions.
  if(LODGER_SANITIZE)
    return()
  endif()
  target_link_options(${target} PRIVATE LINKER:--no-undefined)

  set(CMAKE_REQUIRED_LINK_OPTIONS -static-libstdc++ -static-libgcc)
  check_cxx_source_compiles("int main() { delete new int; }" LODGER_HAVE_STATIC_RUNTIME)
  if(LODGER_HAVE_STATIC_RUNTIME)
    target_link_options(${target} PRIVATE ${CMAKE_REQUIRED_LINK_OPTIONS})
  else()
    message(WARNING "There is no static C++ runtime, so liblodger will depend on the shared one. "
                    "Install libstdc++-static before building a library for other machines.")
  endif()
endfunction()
