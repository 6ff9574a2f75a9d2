# The suite needs a device's name, so pytest runs it, and not CTest.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(test_gpu EXCLUDE_FROM_ALL ${sources})
target_include_directories(test_gpu PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(test_gpu PRIVATE LODGER_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(test_gpu PRIVATE -O0)
target_link_libraries(test_gpu PRIVATE lodger_backend lodger_models GTest::gtest)
if(TARGET cuda_stand_in)
  add_dependencies(test_gpu cuda_stand_in)
endif()
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND NOT LODGER_SANITIZE)
  target_link_options(test_gpu PRIVATE -static-libstdc++ -static-libgcc) # it is carried to machines that have a GPU
endif()
