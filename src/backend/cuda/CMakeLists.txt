if(NOT LODGER_HAS_CUDA)
  add_library(lodger_backend_cuda STATIC absent/find_cuda.cpp)
  target_link_libraries(lodger_backend_cuda PUBLIC lodger_platform)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(lodger_backend_cuda STATIC ${sources})
target_link_libraries(lodger_backend_cuda PUBLIC lodger_platform PRIVATE lodger_cuda_headers)

# The initialisers of kTargets. tools/cuda_kernels.py gives PTX the same capability.
# The spaces make CMake quote them, for where sh is Bash it would expand the braces.
set(target_list "")
set(number 0)
foreach(target IN LISTS LODGER_CUDA_TARGETS)
  if(target STREQUAL ptx)
    string(APPEND target_list "{80, true, ${number}},")
  else()
    string(APPEND target_list "{${target}, false, ${number}},")
  endif()
  math(EXPR number "${number} + 1")
endforeach()
target_compile_definitions(lodger_backend_cuda PRIVATE "LODGER_CUDA_TARGET_LIST=${target_list}")

set(kernel_list ${PROJECT_SOURCE_DIR}/src/backend/gpu/kernels/list.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernel_list})
file(STRINGS ${kernel_list} kernels REGEX "^LODGER_KERNEL")
list(TRANSFORM kernels REPLACE "^LODGER_KERNEL.([A-Za-z0-9]+).*" "\\1")
file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/*.h ../gpu/kernels/*.h)

set(folder ${CMAKE_CURRENT_BINARY_DIR}/images)
set(all_images "")
foreach(kernel IN LISTS kernels)
  list(TRANSFORM LODGER_CUDA_TARGETS REPLACE ".+" "${folder}/${kernel}-\\0.image" OUTPUT_VARIABLE images)
  add_custom_command(OUTPUT ${images}
                     COMMAND ${lodger_cuda_compiler} --kernel ${kernel} --targets ${LODGER_CUDA_TARGETS}
                             --cache ${lodger_kernel_cache}/cuda --output ${folder}
                     DEPENDS ${kernel_sources} ${PROJECT_SOURCE_DIR}/tools/cuda_kernels.py
                     COMMENT "Compiling the CUDA kernel ${kernel}" VERBATIM)
  list(APPEND all_images ${images})
endforeach()
lodger_embed(lodger_backend_cuda lodger::cuda::EmbeddedImage ${all_images})
