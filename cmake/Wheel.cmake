# The Python package's native files. The target lodger_wheel builds them, and the component "wheel" installs them.

if(WIN32)
  set(wheel_targets lodger lodger_cli)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # The library is stripped, so only this can tell the tests whose code it runs when it is loaded.
    target_link_options(lodger PRIVATE LINKER:-Map=${PROJECT_BINARY_DIR}/lodger.map)
  endif()
else()
  # A wheel holds no symlinks, so the library's one file name has to be its soname too. Nothing is compiled again.
  add_library(lodger_wheel_library SHARED EXCLUDE_FROM_ALL $<TARGET_OBJECTS:lodger>)
  get_target_property(libraries lodger LINK_LIBRARIES)
  target_link_libraries(lodger_wheel_library PRIVATE ${libraries})
  lodger_seal_library(lodger_wheel_library)
  set_property(TARGET lodger_wheel_library PROPERTY VERSION)
  set_property(TARGET lodger_wheel_library PROPERTY SOVERSION)

  add_executable(lodger_wheel_command EXCLUDE_FROM_ALL $<TARGET_OBJECTS:lodger_cli>)
  get_target_property(libraries lodger_cli LINK_LIBRARIES)
  list(TRANSFORM libraries REPLACE "^lodger$" lodger_wheel_library)
  target_link_libraries(lodger_wheel_command PRIVATE ${libraries})
  set_target_properties(lodger_wheel_command PROPERTIES INSTALL_RPATH ${own_folder} BUILD_WITH_INSTALL_RPATH ON)

  set(wheel_targets lodger_wheel_library lodger_wheel_command)
  set_target_properties(${wheel_targets} PROPERTIES OUTPUT_NAME lodger LINKER_LANGUAGE CXX
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/wheel
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/wheel)
  add_dependencies(lodger_wheel_library lodger)
  add_dependencies(lodger_wheel_command lodger_cli)
endif()

add_custom_target(lodger_wheel)
add_dependencies(lodger_wheel ${wheel_targets})

# The package looks beside its Python files, which an editable install leaves in the source tree.
set(wheel_folder .)
if(SKBUILD_STATE STREQUAL "editable")
  set(wheel_folder ${PROJECT_SOURCE_DIR}/bindings/python/lodger/_native)
endif()
foreach(target IN LISTS wheel_targets)
  install(PROGRAMS $<TARGET_FILE:${target}> DESTINATION ${wheel_folder} COMPONENT wheel EXCLUDE_FROM_ALL)
endforeach()
