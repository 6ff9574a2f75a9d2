// The instructions that a warp executes as one, from the PTX manual.
#pragma once

#include "cuda/emulation/grid.h"

namespace lodger::emulation {

// shfl.sync.bfly: `in` holds the value and the mask.
extern const WarpInstruction kShuffleXor;

// ldmatrix.m8n8.x4.b16: `in` holds the 16 bytes at the address that the thread gave.
extern const WarpInstruction kLoadMatrices;

// mma.sync.aligned.SHAPE.row.col: `in` holds the registers of A, B and C, in that order, and `out` those of D.
extern const WarpInstruction kMmaM8N8K16S8;
extern const WarpInstruction kMmaM16N8K16S8;
extern const WarpInstruction kMmaM16N8K32S8;
extern const WarpInstruction kMmaM16N8K8F16;
extern const WarpInstruction kMmaM16N8K16F16;

}  // namespace lodger::emulation
