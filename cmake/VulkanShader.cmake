# A script that compiles SOURCE, a kernel's file, to OUTPUT with GLSLC. ROOT is src/, and DEFINES are divided by spaces.
# A result is kept in CACHE under a hash of the compiler's version and of all that it reads, for other builds to take.

separate_arguments(options UNIX_COMMAND "--target-env=vulkan1.1 -Werror ${DEFINES}")

execute_process(COMMAND "${GLSLC}" --version OUTPUT_VARIABLE version COMMAND_ERROR_IS_FATAL ANY)
# Following the includes here is far quicker than glslc's preprocessor.
set(text "")
set(unread backend/vulkan/shaders/kernel.comp ${SOURCE})
while(unread)
  list(POP_FRONT unread name)
  file(SHA256 "${ROOT}/${name}" hash)
  string(APPEND text " ${hash}")
  file(STRINGS "${ROOT}/${name}" includes REGEX "^#include \"backend/")
  list(TRANSFORM includes REPLACE "^#include \"([^\"]+)\".*" "\\1")
  list(APPEND unread ${includes})
endwhile()
string(SHA256 key "${version} ${options}${text}")
set(kept "${CACHE}/${key}.spv")

if(EXISTS "${kept}")
  file(COPY_FILE "${kept}" "${OUTPUT}")
  file(TOUCH "${OUTPUT}")
  return()
endif()
file(WRITE "${OUTPUT}.include/kernel_file.h" "#include \"${SOURCE}\"\n")
execute_process(COMMAND "${GLSLC}" ${options} -I . -I "${OUTPUT}.include" backend/vulkan/shaders/kernel.comp
                        -o "${OUTPUT}"
                WORKING_DIRECTORY "${ROOT}" COMMAND_ERROR_IS_FATAL ANY)
string(SHA1 writer "${OUTPUT}")
file(MAKE_DIRECTORY "${CACHE}")
file(COPY_FILE "${OUTPUT}" "${kept}.${writer}")
file(RENAME "${kept}.${writer}" "${kept}")
