// Any kernel. kernel_file.h, in a folder that the build makes for it, includes its source. See prelude.glsl.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "backend/vulkan/shaders/prelude.glsl"
#include "kernel_file.h"

void main() { Main(); }
