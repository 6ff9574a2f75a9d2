# The programs that this folder's tests run under QEMU.
add_executable(arm_logits EXCLUDE_FROM_ALL logits.cpp)
target_compile_options(arm_logits PRIVATE -O0)
target_link_libraries(arm_logits PRIVATE lodger_runtime)

add_executable(arm_read_buffer EXCLUDE_FROM_ALL read_buffer.c)
target_link_libraries(arm_read_buffer PRIVATE lodger)

add_custom_target(lodger_arm_tests)
add_dependencies(lodger_arm_tests arm_logits arm_read_buffer lodger_cli test_backend test_capi test_platform)
