if(NOT LODGER_HAS_VULKAN)
  add_library(lodger_backend_vulkan STATIC absent/vulkan.cpp)
  target_link_libraries(lodger_backend_vulkan PUBLIC lodger_platform)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(lodger_backend_vulkan STATIC ${sources})
target_link_libraries(lodger_backend_vulkan PUBLIC lodger_platform PRIVATE lodger_vulkan_headers)

set(root ${PROJECT_SOURCE_DIR}/src)
set(script ${PROJECT_SOURCE_DIR}/cmake/VulkanShader.cmake)
file(GLOB shader_sources CONFIGURE_DEPENDS shaders/* ${root}/backend/gpu/kernels/*)
set(shaders "")

function(lodger_shader name source defines)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${name}.spv)
  add_custom_command(OUTPUT ${output} DEPENDS ${script} ${shader_sources} ${lodger_glslc} VERBATIM
                     COMMAND ${CMAKE_COMMAND} -DGLSLC=${lodger_glslc} -DROOT=${root} -DSOURCE=${source}
                             -DDEFINES=${defines} -DCACHE=${lodger_kernel_cache}/vulkan -DOUTPUT=${output} -P ${script})
  set(shaders ${shaders} ${output} PARENT_SCOPE)
endfunction()

# shaders.cpp counts on this order.
set(every_feature "-DHAS_SUBGROUPS -DHAS_DOT_PRODUCT")
foreach(kind quantised float)
  lodger_shader(${kind}_matrices backend/vulkan/shaders/${kind}_tile.glsl
                "-DARGUMENTS=ProductArguments -DVARIANT=0 ${every_feature}")
endforeach()
set(list ${root}/backend/gpu/kernels/list.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${list})
file(STRINGS ${list} entries REGEX "^LODGER_KERNEL")
foreach(entry IN LISTS entries)
  string(REGEX MATCH "\\((.+), (.+), (.+), (.+)\\)" fields "${entry}")
  set(name ${CMAKE_MATCH_1})
  set(source backend/gpu/kernels/${CMAKE_MATCH_2}.h)
  set(defines "-DARGUMENTS=${CMAKE_MATCH_3} -DVARIANT=${CMAKE_MATCH_4}")
  lodger_shader(${name}_portable ${source} "${defines}")
  lodger_shader(${name}_subgroups ${source} "${defines} -DHAS_SUBGROUPS")
  lodger_shader(${name}_dot ${source} "${defines} ${every_feature}")
endforeach()
lodger_embed(lodger_backend_vulkan lodger::vulkan::EmbeddedShader ${shaders})
