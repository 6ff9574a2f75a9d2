# The stand-in for NVIDIA's driver. Nothing here is installed.
if(NOT LODGER_HAS_CUDA OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  return()
endif()

# Only kernels are sanitized. The rest is compiled just as in a plain build.
file(GLOB sources CONFIGURE_DEPENDS emulation/*.cpp)
add_library(cuda_emulation STATIC ${sources})
target_include_directories(cuda_emulation PUBLIC .. ${PROJECT_SOURCE_DIR}/src)

file(GLOB sources CONFIGURE_DEPENDS driver/*.cpp)
add_library(cuda_driver OBJECT ${sources})
target_compile_options(cuda_driver PRIVATE -Og)
target_link_libraries(cuda_driver PUBLIC cuda_emulation lodger_cuda_headers Threads::Threads)
set_target_properties(cuda_emulation cuda_driver PROPERTIES LODGER_UNSANITIZED ON)

# For code that runs on the emulation's fibers.
add_library(cuda_on_fibers INTERFACE)
target_link_libraries(cuda_on_fibers INTERFACE cuda_emulation)
target_compile_options(cuda_on_fibers INTERFACE -fno-strict-aliasing -fno-math-errno)
if(LODGER_SANITIZE)
  target_compile_options(cuda_on_fibers INTERFACE
    $<IF:$<CXX_COMPILER_ID:GNU>,--param=asan-use-after-return=0,-fsanitize-address-use-after-return=never>)
elseif(NOT WIN32)
  target_compile_options(cuda_on_fibers INTERFACE -fsanitize=alignment -fsanitize-undefined-trap-on-error)
endif()

# Every kernel, from the sources that NVRTC reads. Those for tensor cores have a path for Turing and one for the rest.
set(kernel_list ${PROJECT_SOURCE_DIR}/src/backend/gpu/kernels/list.h)
file(STRINGS ${kernel_list} kernels REGEX "^LODGER_KERNEL")
set(definitions "")
set(entries "")
foreach(kernel IN LISTS kernels)
  string(REGEX MATCHALL "[A-Za-z0-9_]+" words "${kernel}")
  list(POP_FRONT words macro name file arguments variant)
  set(path backend/gpu/kernels/${file}.h)
  set(architectures 75)
  if(EXISTS ${PROJECT_SOURCE_DIR}/src/backend/cuda/kernels/${file}.h)
    set(path backend/cuda/kernels/${file}.h)
    set(architectures 75 80)
  endif()
  foreach(sm IN LISTS architectures)
    string(APPEND definitions "#define LODGER_SM ${sm}\n#define LODGER_NAME ${name}\n#define LODGER_FILE \"${path}\"\n"
           "#define LODGER_ARGUMENTS ${arguments}\n#define LODGER_VARIANT ${variant}\n"
           "#include \"backend/cuda/kernels/entry.h\"\n")
    string(APPEND entries "    Hosted<cuda::kernels::sm${sm}::Lodger${name}>::Named(\"Lodger${name}\", ${sm}),\n")
  endforeach()
endforeach()
configure_file(host_kernels.cpp.in host_kernels.cpp @ONLY)

add_library(cuda_stand_in SHARED ${CMAKE_CURRENT_BINARY_DIR}/host_kernels.cpp)
target_link_libraries(cuda_stand_in PRIVATE cuda_driver cuda_on_fibers INTERFACE lodger_cuda_headers)
target_compile_options(cuda_stand_in PRIVATE -O1 -fno-exceptions)
if(LODGER_SANITIZE)
  # These find nothing in kernels, whose pointers come from the driver, and double the time to build and to run them.
  target_compile_options(cuda_stand_in PRIVATE -fno-sanitize=null,pointer-overflow,object-size,vptr
                                               -fno-sanitize-address-use-after-scope)
endif()
set(folder ${PROJECT_BINARY_DIR}/cuda-stand-in)
set_target_properties(cuda_stand_in PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder} RUNTIME_OUTPUT_DIRECTORY ${folder})
if(WIN32)
  set_target_properties(cuda_stand_in PROPERTIES PREFIX "" OUTPUT_NAME nvcuda)
else()
  set_target_properties(cuda_stand_in PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
  target_link_options(cuda_stand_in PRIVATE LINKER:-z,nodelete)
endif()
