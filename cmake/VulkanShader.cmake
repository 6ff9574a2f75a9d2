# A script that compiles SOURCE, a kernel's file, to OUTPUT with GLSLC. ROOT is src/, and DEFINES are divided by spaces.
# A result is kept in CACHE under a hash of the compiler's version and of all that it reads, for other builds to take.

file(WRITE "${OUTPUT}.include/kernel_file.h" "#include \"${SOURCE}\"\n")
separate_arguments(options UNIX_COMMAND "--target-env=vulkan1.1 -Werror ${DEFINES}")
set(compile "${GLSLC}" ${options} -I . -I "${OUTPUT}.include" backend/vulkan/shaders/kernel.comp)

execute_process(COMMAND "${GLSLC}" --version OUTPUT_VARIABLE version COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${compile} -E WORKING_DIRECTORY "${ROOT}" OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
string(REGEX REPLACE "#line[^\n]*" "" text "${text}") # these name the build's folder
string(SHA256 key "${version} ${options} ${text}")
set(kept "${CACHE}/${key}.spv")

if(EXISTS "${kept}")
  file(COPY_FILE "${kept}" "${OUTPUT}")
  file(TOUCH "${OUTPUT}")
  return()
endif()
execute_process(COMMAND ${compile} -o "${OUTPUT}" WORKING_DIRECTORY "${ROOT}" COMMAND_ERROR_IS_FATAL ANY)
string(SHA1 writer "${OUTPUT}")
file(MAKE_DIRECTORY "${CACHE}")
file(COPY_FILE "${OUTPUT}" "${kept}.${writer}")
file(RENAME "${kept}.${writer}" "${kept}")
