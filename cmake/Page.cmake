# Writes `output`: a C++ initialiser {"/NAME", {bytes, size}} for each file of `folder`. It runs when configuring, so
# that clang-tidy needs no build, and a change to any of the files configures again.
function(lodger_embed_page folder output)
  file(GLOB names CONFIGURE_DEPENDS LIST_DIRECTORIES false RELATIVE "${folder}" "${folder}/*")
  set(entries "")
  foreach(name IN LISTS names)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${folder}/${name}")
    file(SIZE "${folder}/${name}" size)
    file(READ "${folder}/${name}" digits HEX)
    string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${digits}")
    string(APPEND entries "{\"/${name}\", {\"${bytes}\", ${size}}},\n")
  endforeach()
  file(CONFIGURE OUTPUT "${output}" CONTENT "@entries@" @ONLY)
endfunction()
