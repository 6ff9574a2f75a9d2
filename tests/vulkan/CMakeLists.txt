add_library(vulkan_stand_in MODULE stand_in/stand_in.cpp)
set_target_properties(vulkan_stand_in PROPERTIES OUTPUT_NAME vulkan SUFFIX .so.1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/vulkan-stand-in)
target_include_directories(vulkan_stand_in PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(vulkan_stand_in PRIVATE -O0)
target_link_libraries(vulkan_stand_in PRIVATE lodger_vulkan_headers ${CMAKE_DL_LIBS})

# It needs a driver and the stand-in, so pytest runs it, and not CTest.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(test_vulkan EXCLUDE_FROM_ALL ${sources})
target_include_directories(test_vulkan PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(test_vulkan PRIVATE LODGER_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(test_vulkan PRIVATE -O0)
target_link_libraries(test_vulkan PRIVATE lodger_backend_gpu lodger_backend_vulkan lodger_vulkan_headers GTest::gtest_main)
add_dependencies(test_vulkan vulkan_stand_in)
