# What `cmake --install` lays down. Every path in it is relative, so the installed tree can be moved.

include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Lodger)
install(TARGETS lodger EXPORT Lodger)
install(DIRECTORY include/lodger TYPE INCLUDE)
install(FILES LICENSE NOTICES.txt DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/lodger)

# The library depends on no other package, so its exported target is the whole configuration.
install(EXPORT Lodger FILE LodgerConfig.cmake NAMESPACE Lodger:: DESTINATION ${package_folder})
write_basic_package_version_file(package/LodgerConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/package/LodgerConfigVersion.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH pkgconfig_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
string(REGEX REPLACE "/$" "" pkgconfig_to_prefix ${pkgconfig_to_prefix})
file(RELATIVE_PATH prefix_to_lib ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH prefix_to_include ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/lodger.pc.in package/lodger.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/package/lodger.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(TARGET lodger_cli)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set(own_folder "$<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>")
  set_target_properties(lodger_cli PROPERTIES INSTALL_RPATH ${own_folder}/${bin_to_lib})
  install(TARGETS lodger_cli)
  include(cmake/Wheel.cmake)
endif()
