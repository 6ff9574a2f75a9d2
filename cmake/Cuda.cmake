# What the CUDA back end is built with: NVRTC and cuda.h, and Python to run NVRTC. None of them is needed later.
# It sets LODGER_HAS_CUDA, and then lodger_cuda_compiler, a command, and the target lodger_cuda_headers.

include(${CMAKE_CURRENT_LIST_DIR}/Downloads.cmake)

set(lodger_cuda_version 12.9)
set(lodger_nvrtc_version 12.9.86)
set(lodger_cuda_header_version 12.9.79)

set(lodger_cuda_default ON)
if(ANDROID OR APPLE)
  set(lodger_cuda_default OFF)
endif()
option(LODGER_CUDA "Build the CUDA back end, if its compiler can be had" ${lodger_cuda_default})

set(lodger_cuda_default 75 80 90 100 120 ptx)
if(NOT "$ENV{LODGER_CUDA_TARGETS}" STREQUAL "")
  set(lodger_cuda_default "$ENV{LODGER_CUDA_TARGETS}")
endif()
set(LODGER_CUDA_TARGETS "${lodger_cuda_default}" CACHE STRING "Compute capabilities to compile for, and ptx for later ones")
set(LODGER_CUDA_ROOT "$ENV{LODGER_CUDA_ROOT}" CACHE PATH "A CUDA ${lodger_cuda_version} toolkit, or the nvidia folder of its Python packages")

# Looks in the folders that follow, each laid out as by a toolkit, by conda or by pip. Sets `nvrtc` and `headers`.
function(lodger_look_for_cuda python)
  foreach(root IN LISTS ARGN)
    file(TO_CMAKE_PATH "${root}" root)
    file(GLOB targets "${root}/targets/*")
    set(library "")
    set(include "")
    foreach(folder "${root}" ${targets} "${root}/Library" "${root}/cuda_nvrtc" "${root}/cuda_runtime")
      foreach(name lib64/libnvrtc.so.12 lib/libnvrtc.so.12 bin/nvrtc64_120_0.dll)
        if(NOT library AND EXISTS "${folder}/${name}")
          file(REAL_PATH "${folder}/${name}" library)
        endif()
      endforeach()
      if(NOT include AND EXISTS "${folder}/include/cuda.h" AND EXISTS "${folder}/include/cudaTypedefs.h")
        file(STRINGS "${folder}/include/cuda.h" stamp REGEX "^#define CUDA_VERSION 12090" LIMIT_COUNT 1)
        if(stamp)
          set(include "${folder}/include")
        endif()
      endif()
    endforeach()
    if(library AND include)
      execute_process(COMMAND ${python} ${PROJECT_SOURCE_DIR}/tools/cuda_kernels.py --nvrtc ${library}
                      OUTPUT_VARIABLE version OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
      if(version STREQUAL lodger_cuda_version)
        set(nvrtc "${library}" PARENT_SCOPE)
        set(headers "${include}" PARENT_SCOPE)
        return()
      endif()
    endif()
  endforeach()
endfunction()

# Sets `download_failure`. pip is first, since its packages run on any system that has it.
function(lodger_download_cuda python folder)
  # When pip runs this build, PYTHONPATH hides pip itself.
  lodger_download("${folder}" "NVRTC ${lodger_nvrtc_version} with pip (90 MB, which -DLODGER_CUDA=OFF does without)" OPTIONAL
                  COMMAND "${python}" -I -m pip install --quiet --disable-pip-version-check --no-deps --no-compile
                          --only-binary :all: --retries 1 --target "${folder}"
                          nvidia-cuda-nvrtc-cu12==${lodger_nvrtc_version}
                          nvidia-cuda-runtime-cu12==${lodger_cuda_header_version})
  set(pip_failure "${download_failure}")
  if(download_failure)
    lodger_download_from_conda_forge("${folder}" OPTIONAL PACKAGES cuda-nvrtc==${lodger_nvrtc_version}
                                     cuda-cudart-dev==${lodger_cuda_header_version})
  endif()
  if(download_failure)
    set(download_failure "${pip_failure}\n${download_failure}")
  endif()
  set(download_failure "${download_failure}" PARENT_SCOPE)
endfunction()

# Sets `absence` if it fails.
function(lodger_find_cuda)
  find_package(Python3 3.9 QUIET COMPONENTS Interpreter)
  if(NOT Python3_FOUND)
    set(absence "there is no Python 3.9 or later to run its compiler" PARENT_SCOPE)
    return()
  endif()
  set(fetched ${lodger_kernel_cache}/nvrtc-${lodger_nvrtc_version})
  set(nvrtc "")
  lodger_look_for_cuda(${Python3_EXECUTABLE} ${LODGER_CUDA_ROOT} $ENV{CUDA_PATH} /usr/local/cuda-${lodger_cuda_version})
  if(NOT nvrtc)
    lodger_download_cuda(${Python3_EXECUTABLE} ${fetched})
    if(NOT download_failure)
      lodger_look_for_cuda(${Python3_EXECUTABLE} ${fetched}/nvidia ${fetched})
    endif()
  endif()
  if(NOT nvrtc)
    set(absence "NVRTC ${lodger_cuda_version} and cuda.h are not in LODGER_CUDA_ROOT, and none that works could be \
installed in ${fetched}. ${download_failure}" PARENT_SCOPE)
    return()
  endif()

  # A folder of their own keeps the rest of a toolkit, or of /usr/include, out of a build for another system.
  file(COPY ${headers}/cuda.h ${headers}/cudaTypedefs.h DESTINATION ${lodger_downloads}/cuda FOLLOW_SYMLINK_CHAIN)
  add_library(lodger_cuda_headers INTERFACE IMPORTED)
  target_include_directories(lodger_cuda_headers INTERFACE ${lodger_downloads}/cuda)
  set(lodger_cuda_compiler ${Python3_EXECUTABLE} ${PROJECT_SOURCE_DIR}/tools/cuda_kernels.py --nvrtc ${nvrtc} PARENT_SCOPE)
  set(LODGER_NVRTC ${nvrtc} CACHE INTERNAL "For the tests of the build")
  set(LODGER_HAS_CUDA TRUE PARENT_SCOPE)
endfunction()

set(LODGER_HAS_CUDA FALSE)
unset(LODGER_NVRTC CACHE)
set(absence "LODGER_CUDA is off")
if(LODGER_CUDA)
  if(NOT LODGER_CUDA_TARGETS MATCHES "^(([0-9][0-9][0-9]?|ptx)(;|$))+$")
    message(FATAL_ERROR "LODGER_CUDA_TARGETS is \"${LODGER_CUDA_TARGETS}\". Give a list such as \"75;80;ptx\".")
  endif()
  lodger_find_cuda()
endif()
if(LODGER_HAS_CUDA)
  message(STATUS "CUDA targets: ${LODGER_CUDA_TARGETS}")
else()
  lodger_do_without(CUDA "${absence}")
endif()
