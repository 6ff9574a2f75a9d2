# What the Vulkan back end is built with: glslc and Vulkan's headers. Each is an installed copy that is new enough, or
# else conda-forge's. It sets LODGER_HAS_VULKAN, and then lodger_glslc and the target lodger_vulkan_headers.

include(${CMAKE_CURRENT_LIST_DIR}/Downloads.cmake)

set(lodger_shaderc_version 2026.3)
set(lodger_vulkan_header_version 1.4.341.0)

set(lodger_vulkan_default ON)
if(APPLE)
  set(lodger_vulkan_default OFF)
endif()
option(LODGER_VULKAN "Build the Vulkan back end, if its compiler can be had" ${lodger_vulkan_default})

# Sets `glslc` if the search that the arguments describe finds one that knows the newest extensions of the kernels.
function(lodger_look_for_glslc)
  find_program(candidate glslc NO_CACHE NO_CMAKE_FIND_ROOT_PATH ${ARGN})
  if(NOT candidate)
    return()
  endif()
  set(probe ${lodger_downloads}/vulkan/probe.comp)
  file(WRITE "${probe}" "#version 460\n#extension GL_EXT_integer_dot_product : require\n"
                        "#extension GL_KHR_cooperative_matrix : require\nvoid main() {}\n")
  execute_process(COMMAND "${candidate}" --target-env=vulkan1.1 "${probe}" -o "${probe}.spv"
                  RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  if(status EQUAL 0)
    set(glslc "${candidate}" PARENT_SCOPE)
  endif()
endfunction()

# Sets `headers` likewise.
function(lodger_look_for_vulkan_headers)
  find_path(candidate vulkan/vulkan_core.h NO_CACHE ${ARGN})
  if(candidate)
    file(STRINGS "${candidate}/vulkan/vulkan_core.h" stamp REGEX "define VK_KHR_cooperative_matrix 1" LIMIT_COUNT 1)
    if(stamp)
      set(headers "${candidate}" PARENT_SCOPE)
    endif()
  endif()
endfunction()

# Sets `absence` if it fails.
function(lodger_find_vulkan)
  set(glslc "")
  set(headers "")
  lodger_look_for_glslc(HINTS ENV VULKAN_SDK PATH_SUFFIXES bin Bin)
  if(NOT glslc)
    set(folder ${lodger_kernel_cache}/shaderc-${lodger_shaderc_version})
    lodger_download_from_conda_forge("${folder}" OPTIONAL PACKAGES shaderc==${lodger_shaderc_version})
    if(NOT download_failure)
      lodger_look_for_glslc(NO_DEFAULT_PATH PATHS "${folder}/bin" "${folder}/Library/bin")
    endif()
  endif()
  if(NOT glslc)
    set(absence "there is no glslc from 2025 or later. ${download_failure}" PARENT_SCOPE)
    return()
  endif()

  lodger_look_for_vulkan_headers(HINTS ENV VULKAN_SDK PATH_SUFFIXES include Include ${lodger_search_options})
  if(NOT headers)
    set(folder ${lodger_kernel_cache}/vulkan-headers-${lodger_vulkan_header_version})
    lodger_download_from_conda_forge("${folder}" OPTIONAL ALONE
                                     PACKAGES libvulkan-headers==${lodger_vulkan_header_version})
    if(NOT download_failure)
      lodger_look_for_vulkan_headers(NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH
                                     PATHS "${folder}/include" "${folder}/Library/include")
    endif()
  endif()
  if(NOT headers)
    set(absence "there is no vulkan_core.h of 1.3.255 or later. ${download_failure}" PARENT_SCOPE)
    return()
  endif()

  # A folder of their own keeps the rest of an SDK out of the build, and lets ccache serve every clone.
  file(COPY "${headers}/vulkan/vulkan_core.h" "${headers}/vulkan/vk_platform.h"
       DESTINATION ${lodger_downloads}/vulkan/vulkan FOLLOW_SYMLINK_CHAIN)
  if(EXISTS "${headers}/vk_video")
    file(COPY "${headers}/vk_video/" DESTINATION ${lodger_downloads}/vulkan/vk_video FOLLOW_SYMLINK_CHAIN)
  endif()
  add_library(lodger_vulkan_headers INTERFACE IMPORTED)
  target_include_directories(lodger_vulkan_headers INTERFACE ${lodger_downloads}/vulkan)
  set(lodger_glslc "${glslc}" PARENT_SCOPE)
  set(LODGER_HAS_VULKAN TRUE PARENT_SCOPE)
endfunction()

set(LODGER_HAS_VULKAN FALSE)
set(absence "LODGER_VULKAN is off")
if(LODGER_VULKAN)
  lodger_find_vulkan()
endif()
if(LODGER_HAS_VULKAN)
  message(STATUS "Vulkan's shaders are compiled by ${lodger_glslc}")
else()
  lodger_do_without(Vulkan "${absence}")
endif()
