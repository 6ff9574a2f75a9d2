file(GLOB sources CONFIGURE_DEPENDS cli/*.cpp common/*.cpp hub/*.cpp os/*.cpp os/${lodger_system}/*.cpp)
add_executable(lodger_cli ${sources})
set_target_properties(lodger_cli PROPERTIES OUTPUT_NAME lodger)
target_include_directories(lodger_cli PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(lodger_cli PRIVATE lodger_server lodger CLI11::CLI11 nlohmann_json::nlohmann_json Threads::Threads
                                         ${CMAKE_DL_LIBS})

# It only borrows the library's headers, since a wheel links the command to a library of another name.
file(GLOB sources CONFIGURE_DEPENDS server/*.cpp)
add_library(lodger_server OBJECT ${sources}) # MinGW's ar would take longer to index it than the compiler to make it
target_include_directories(lodger_server PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR}
                                                 ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(lodger_server PRIVATE lodger_httplib Threads::Threads)
include(${PROJECT_SOURCE_DIR}/cmake/Page.cmake)
lodger_embed_page(${CMAKE_CURRENT_SOURCE_DIR}/server/page ${CMAKE_CURRENT_BINARY_DIR}/page_files.inc)

if(WIN32)
  target_link_options(lodger_cli PRIVATE -municode)
  target_link_libraries(lodger_server PRIVATE ws2_32)
  set_source_files_properties(os/windows/manifest.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endif()

# Only two files have loops that a user waits for. The others are built for compile time, and CLI11 and the server,
# which run for well under a millisecond a command or a request, would take longer to optimise than all of them.
if(NOT CMAKE_BUILD_TYPE STREQUAL "Debug")
  target_compile_options(lodger_cli PRIVATE -O1)
  target_compile_options(lodger_server PRIVATE -O0)
  set_source_files_properties(cli/perplexity.cpp hub/hash.cpp PROPERTIES COMPILE_OPTIONS -O2)
  set_source_files_properties(cli/command_line.cpp PROPERTIES COMPILE_OPTIONS -O0)
endif()
