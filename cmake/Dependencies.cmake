# Every third-party library. Each comes from the first of these that has the pinned version: an installed copy,
# conda-forge if micromamba is on the PATH, or the upstream git tag. Downloads go into the build folder.

include(${CMAKE_CURRENT_LIST_DIR}/Downloads.cmake)

set(lodger_downloads ${PROJECT_BINARY_DIR}/_deps)

# This machine's /usr/include would bring its C library's headers into a build for another system.
set(lodger_search_options "")
if(CMAKE_CROSSCOMPILING)
  set(lodger_search_options NO_CMAKE_SYSTEM_PATH NO_SYSTEM_ENVIRONMENT_PATH)
endif()

# Sets `result` to whether the first three numbers after `stamp` in `file` are `version`.
function(lodger_has_version result file stamp version)
  set(${result} FALSE PARENT_SCOPE)
  if(EXISTS "${file}")
    file(READ "${file}" text)
    if(text MATCHES "${stamp}([0-9]+)[^0-9]+([0-9]+)[^0-9]+([0-9]+)")
      if("${CMAKE_MATCH_1}.${CMAKE_MATCH_2}.${CMAKE_MATCH_3}" VERSION_EQUAL version)
        set(${result} TRUE PARENT_SCOPE)
      endif()
    endif()
  endif()
endfunction()

function(lodger_clone repository version folder)
  set(url https://github.com/${repository}.git)
  lodger_download("${folder}" "${url} at v${version}"
                  COMMAND git clone --quiet --depth 1 --config core.longpaths=true --branch v${version} ${url} "${folder}")
  if(download_failure)
    message(FATAL_ERROR "${repository} ${version} is not installed. ${download_failure}\n"
                        "Check the network and that git is installed, or install that version and add its prefix to "
                        "CMAKE_PREFIX_PATH.")
  endif()
endfunction()

# Defines `target` for a header-only library. HEADER states the version, after the pattern STAMP. PACKAGE is the name
# at conda-forge, and INCLUDE the include folder within the GitHub REPOSITORY.
function(lodger_header_library target)
  if(TARGET ${target})
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "VERSION;HEADER;STAMP;PACKAGE;REPOSITORY;INCLUDE" "")
  set(conda ${lodger_downloads}/conda/${arg_PACKAGE}-${arg_VERSION})
  set(clone ${lodger_downloads}/git/${arg_PACKAGE}-${arg_VERSION})

  find_path(lodger_include ${arg_HEADER} NO_CACHE ${lodger_search_options})
  lodger_has_version(found "${lodger_include}/${arg_HEADER}" "${arg_STAMP}" ${arg_VERSION})

  if(NOT found AND NOT EXISTS "${clone}/complete")
    lodger_download_from_conda_forge("${conda}" ALONE PACKAGES ${arg_PACKAGE}==${arg_VERSION})
    if(download_failure)
      message(STATUS "${download_failure}")
    else()
      set(lodger_include ${conda}/include)
      lodger_has_version(found "${lodger_include}/${arg_HEADER}" "${arg_STAMP}" ${arg_VERSION})
    endif()
  endif()

  if(NOT found)
    lodger_clone(${arg_REPOSITORY} ${arg_VERSION} "${clone}")
    get_filename_component(lodger_include "${clone}/${arg_INCLUDE}" ABSOLUTE)
    lodger_has_version(found "${lodger_include}/${arg_HEADER}" "${arg_STAMP}" ${arg_VERSION})
  endif()

  if(NOT found)
    message(FATAL_ERROR "${lodger_include}/${arg_HEADER} is not version ${arg_VERSION}. Delete ${clone} and try again.")
  endif()
  message(VERBOSE "${arg_PACKAGE} ${arg_VERSION}: ${lodger_include}")
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE "${lodger_include}")
endfunction()

lodger_header_library(nlohmann_json::nlohmann_json VERSION 3.12.0 HEADER nlohmann/json.hpp STAMP "version "
                      PACKAGE nlohmann_json REPOSITORY nlohmann/json INCLUDE include)
lodger_header_library(lodger_xxhash VERSION 0.8.3 HEADER xxhash.h STAMP "define XXH_VERSION_MAJOR +"
                      PACKAGE xxhash REPOSITORY Cyan4973/xxHash INCLUDE .)

if(LODGER_BUILD_APPS)
  lodger_header_library(CLI11::CLI11 VERSION 2.7.2 HEADER CLI/Version.hpp STAMP "CLI11_VERSION \""
                        PACKAGE cli11 REPOSITORY CLIUtils/CLI11 INCLUDE include)
  lodger_header_library(lodger_httplib VERSION 0.43.2 HEADER httplib.h STAMP "CPPHTTPLIB_VERSION \""
                        PACKAGE cpp-httplib REPOSITORY yhirose/cpp-httplib INCLUDE .)
endif()

if(LODGER_BUILD_TESTS)
  lodger_header_library(lodger_simde VERSION 0.8.2 HEADER simde/simde-common.h STAMP "define SIMDE_VERSION_MAJOR +"
                        PACKAGE simde REPOSITORY simd-everywhere/simde INCLUDE .)

  # GoogleTest is compiled, and conda-forge's build needs conda-forge's C++ runtime, so that route is left out.
  # An installed library is this machine's, so a build for another takes the source that Debian installs with it.
  set(gtest /usr/src/googletest/googletest)
  if(NOT CMAKE_CROSSCOMPILING)
    find_package(GTest 1.12 CONFIG QUIET)
  elseif(EXISTS ${gtest}/src/gtest-all.cc)
    add_library(lodger_gtest STATIC EXCLUDE_FROM_ALL ${gtest}/src/gtest-all.cc ${gtest}/src/gtest_main.cc)
    add_library(GTest::gtest_main ALIAS lodger_gtest)
    target_include_directories(lodger_gtest SYSTEM PUBLIC ${gtest}/include PRIVATE ${gtest})
    target_compile_options(lodger_gtest PRIVATE -O0 -w)
    target_link_libraries(lodger_gtest PUBLIC Threads::Threads)
  endif()
  if(NOT TARGET GTest::gtest_main)
    lodger_clone(google/googletest 1.15.2 "${lodger_downloads}/git/googletest-1.15.2")
    set(BUILD_GMOCK OFF)
    set(INSTALL_GTEST OFF)
    add_subdirectory("${lodger_downloads}/git/googletest-1.15.2" "${lodger_downloads}/googletest" EXCLUDE_FROM_ALL)
  endif()
endif()
