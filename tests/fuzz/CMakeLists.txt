# With the preset "fuzz" the targets are linked to libFuzzer. Any other build replays their findings.

# The server and the hub's client, without their sockets and the terminal. Their targets stand in for those.
set(apps ${PROJECT_SOURCE_DIR}/apps)
file(GLOB sources CONFIGURE_DEPENDS ${apps}/server/*.cpp)
list(FILTER sources EXCLUDE REGEX "/(http|connections)\\.cpp$")
foreach(name common/json common/text common/tool_calls hub/remote hub/repository os/http)
  list(APPEND sources ${apps}/${name}.cpp)
endforeach()
add_library(lodger_fuzzed_apps STATIC ${sources})
target_include_directories(lodger_fuzzed_apps PUBLIC ${apps} ${PROJECT_SOURCE_DIR}/include
                                              PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(lodger_fuzzed_apps PRIVATE nlohmann_json::nlohmann_json)
include(${PROJECT_SOURCE_DIR}/cmake/Page.cmake)
lodger_embed_page(${apps}/server/page ${CMAKE_CURRENT_BINARY_DIR}/page_files.inc)

file(GLOB sources CONFIGURE_DEPENDS targets/*.cpp)
list(APPEND sources bundle.cpp files.cpp target.cpp)
# The C++ API, which the server includes, has some of the names that the library has inside.
set_source_files_properties(targets/server.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

if(LODGER_SANITIZE MATCHES fuzzer)
  set(program lodger_fuzzer)
  add_executable(${program} ${sources} fuzzer.cpp json_mutator.cpp)
  # Only the product's coverage is to guide the fuzzer.
  target_compile_options(${program} PRIVATE -fno-sanitize=fuzzer-no-link,undefined)
  target_link_options(${program} PRIVATE -fsanitize=fuzzer)
  # The shared library would bring a second set of counters, which libFuzzer reads after every run.
  file(GLOB capi_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/capi/*.cpp)
  add_library(lodger_fuzzed_capi STATIC ${capi_sources})
  target_include_directories(lodger_fuzzed_capi PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_compile_definitions(lodger_fuzzed_capi PRIVATE LODGER_VERSION="${PROJECT_VERSION}")
  target_link_libraries(lodger_fuzzed_capi PRIVATE lodger_runtime)
  target_link_libraries(lodger_fuzzed_apps PUBLIC lodger_fuzzed_capi)
else()
  set(program test_fuzz)
  add_executable(${program} ${sources} replay.cpp)
  target_compile_options(${program} PRIVATE -O0)
  target_compile_options(lodger_fuzzed_apps PRIVATE -O0)
  target_link_libraries(lodger_fuzzed_apps PUBLIC lodger)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/findings)
    add_test(NAME fuzz COMMAND ${program} ${CMAKE_CURRENT_SOURCE_DIR}/findings)
    set_tests_properties(fuzz PROPERTIES TIMEOUT 600)
  endif()
  add_dependencies(lodger_tests ${program})
endif()
target_include_directories(${program} PRIVATE ..)
target_link_libraries(${program} PRIVATE lodger_fuzzed_apps lodger_runtime)
