add_executable(windows_host host.cpp)
target_link_libraries(windows_host PRIVATE lodger lodger_platform)
target_link_options(windows_host PRIVATE -municode)
target_compile_options(windows_host PRIVATE -O0)
