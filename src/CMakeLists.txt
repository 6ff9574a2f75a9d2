# Each folder is a static library that links only the folders that it may include.
function(lodger_module folder)
  string(REPLACE "/" "_" name ${folder})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(lodger_${name} STATIC ${sources})
  target_include_directories(lodger_${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(lodger_${name} PUBLIC ${ARGN})
endfunction()

lodger_module(base)
target_link_libraries(lodger_base PRIVATE nlohmann_json::nlohmann_json lodger_xxhash)
lodger_module(platform lodger_base Threads::Threads ${CMAKE_DL_LIBS})
file(GLOB system_sources CONFIGURE_DEPENDS platform/${lodger_system}/*.cpp)
target_sources(lodger_platform PRIVATE ${system_sources})
lodger_module(quant lodger_platform)
lodger_module(formats lodger_quant)
file(GLOB family_sources CONFIGURE_DEPENDS formats/families/*.cpp)
target_sources(lodger_formats PRIVATE ${family_sources})
lodger_module(text/unicode lodger_base)
lodger_module(text/tokenizer lodger_text_unicode)
lodger_module(text/template lodger_text_unicode)
lodger_module(text/grammar lodger_text_tokenizer)
lodger_module(graph lodger_quant)
lodger_module(models lodger_graph)
lodger_module(plan lodger_graph)
lodger_module(backend/reference lodger_plan)
add_subdirectory(backend/cpu)
lodger_module(backend/gpu lodger_plan)
add_subdirectory(backend/vulkan)
add_subdirectory(backend/cuda)
lodger_module(backend lodger_backend_reference lodger_backend_cpu lodger_backend_gpu lodger_backend_vulkan
              lodger_backend_cuda)
# A kept verdict on a GPU holds only for this version, with these kernels and this self-test.
file(GLOB_RECURSE gpu_sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/backend CONFIGURE_DEPENDS
     backend/gpu/* backend/vulkan/* backend/cuda/* backend/gpu_trials.cpp backend/gpu_self_test.*)
set(gpu_sums ${CMAKE_CURRENT_BINARY_DIR}/gpu-${PROJECT_VERSION}.sums)
list(TRANSFORM gpu_sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/backend/ OUTPUT_VARIABLE gpu_paths)
add_custom_command(OUTPUT ${gpu_sums} DEPENDS ${gpu_paths} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/backend VERBATIM
                   COMMAND ${CMAKE_COMMAND} -E echo ${PROJECT_VERSION} > ${gpu_sums}
                   COMMAND ${CMAKE_COMMAND} -E md5sum ${gpu_sources} >> ${gpu_sums})
lodger_embed(lodger_backend lodger::GpuSourceSums ${gpu_sums})
lodger_module(chat lodger_platform lodger_text_grammar lodger_text_template lodger_text_tokenizer)
target_link_libraries(lodger_chat PRIVATE lodger_xxhash)
lodger_module(runtime lodger_backend lodger_chat lodger_formats lodger_models)
target_compile_definitions(lodger_runtime PRIVATE LODGER_VERSION="${PROJECT_VERSION}")

# Tests spend their time in these.
if(LODGER_SANITIZE)
  foreach(name base quant text_unicode backend_reference backend_cpu)
    target_compile_options(lodger_${name} PRIVATE -O1)
  endforeach()
endif()

file(GLOB capi_sources CONFIGURE_DEPENDS capi/*.cpp)
add_library(lodger SHARED ${capi_sources})
add_library(Lodger::lodger ALIAS lodger)
target_include_directories(lodger PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                         $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_definitions(lodger PRIVATE LODGER_BUILDING LODGER_VERSION="${PROJECT_VERSION}")
target_link_libraries(lodger PRIVATE lodger_runtime)
lodger_seal_library(lodger)

# Ninja takes the name `lodger` for that of the command's file, and would build the command too.
add_custom_target(lodger_library)
add_dependencies(lodger_library lodger)
