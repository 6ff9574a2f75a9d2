# Each file in examples/ is a program that sees only the public headers: examples/chat.c becomes example_chat_c.

file(GLOB examples CONFIGURE_DEPENDS examples/*.c examples/*.cpp)
foreach(source IN LISTS examples)
  get_filename_component(name ${source} NAME)
  string(MAKE_C_IDENTIFIER example_${name} name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE Lodger::lodger Threads::Threads)
endforeach()
