// The kernels of one instruction set. Every set gives the same bits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "backend/cpu/layout.h"
#include "graph/activation.h"

// C arrays, because the members of std::array would be shared code inside instruction-set files.
namespace lodger::cpu {

inline constexpr int kFewWidths = 4;  // kernels for 1, 2, 4 and 8 tokens
inline constexpr int kFewTokens = 1 << (kFewWidths - 1);
inline constexpr int kMaxTaskPanels = 8;

// Neighbouring panels of one matrix.
struct PanelRange {
  const std::byte* data = nullptr;
  size_t panel_bytes = 0;
  int count = 0;
};

struct ProductArgs {
  PanelRange panels;
  PanelRange next;         // what this thread will probably read next, to be prefetched
  int blocks;              // of 32 columns
  const std::byte* input;  // [tile][block][token of the tile]; a kernel for few tokens has one tile
  int tiles;
  float* totals;       // [panel][token][16], with whole tiles of tokens
  int prefetch_bytes;  // how far ahead a kernel for few tokens prefetches
};

struct MatrixKernels {
  // Turns one token's floats into the input blocks of the products, `stride` bytes apart. `slot` is the token's
  // place in its tile, for a set that interleaves neighbours, so one thread has to prepare a tile's tokens, in order.
  // Types with the same function here and the same tile can share an input.
  void (*prepare)(const float* x, int columns, std::byte* blocks, size_t stride, int slot);
  int input_block_bytes;
  void (*few[kFewWidths])(const ProductArgs&);
  void (*many)(const ProductArgs&);  // takes an even number of panels
  int tile_tokens;
};

struct Totals {
  const float* values = nullptr;
  int padded_tokens = 0;
  const float* bias = nullptr;  // may be null
};

// The output slot of a linear step. Each pointer is at the first of the panels' rows.
struct FinishArgs {
  Totals first;
  Activation activation;  // of `first`
  Totals up;              // if it has values, they multiply the result
  int panels;
  int tokens;
  const float* residual;  // may be null
  float* output;
  size_t stride;  // of the residual's and the output's rows
};

// A token's use of an expert.
struct ExpertUse {
  int token;
  float share;
};

struct NormArgs {
  const float* weight;
  const float* bias;  // may be null
  float epsilon;
  int size;
  bool centred;
};

struct ConvolveArgs {
  const float* const* inputs;  // for each tap, oldest first
  const float* weights;        // [tap][feature]
  size_t weight_stride;
  int taps;
  const float* bias;  // may be null
  Activation activation;
  int size;
  float* output;
};

// A head's state is cut into strips of columns, each [key][column], which stay in the first-level cache for some
// tokens.
inline constexpr int kScanColumns = kRowAlignment;
inline constexpr int kScanTokens = 32;

struct ScanToken {
  const float* query;
  const float* key;
  const float* value;
  float* output;
  float decay;  // what the state is multiplied by
  float strength;
};

struct ScanArgs {
  int key_size;
  int value_size;
  float* state;
  int count;
  ScanToken tokens[kScanTokens];
};

// Attention works through fixed spans of absolute positions, and merges their results in order.
inline constexpr int kSpanPages = 4;
inline constexpr int kSpanTokens = kSpanPages * kPageTokens;
inline constexpr int kMaxSpanQueries = 6;

// A query's result over some spans: the highest score, the sum of exp(score - highest), and from kPartialHeader on the
// values weighted likewise.
inline constexpr int kPartialHeader = 16;

struct SpanQuery {
  const float* query;
  int begin;  // the positions of the span that it sees; there may be none
  int end;
  float* partial;
};

struct SpanArgs {
  HeadLayout head;
  float scale;
  const std::byte* pages[kSpanPages];  // at this head's keys; null where no query looks
  const std::byte* next[kSpanPages];   // the same for the span that this thread will probably read next
  int prefetch_run;                    // bytes to prefetch from one page before turning to the next; 0 for none
  int count;
  SpanQuery queries[kMaxSpanQueries];
};

struct StateKernels {
  // False if the key or the value is not finite. What it stores always is.
  bool (*store)(const HeadLayout& head, const float* key, const float* value, std::byte* page, int slot);
  void (*attend)(const SpanArgs&);
};

// Rows that these read or write are padded to a multiple of 16 floats; heads are not.
struct KernelSet {
  MatrixKernels matrices[kWeightFormats.size()];
  StateKernels states[2];  // by KvType
  void (*finish)(const FinishArgs&);
  void (*merge)(float* partial, const float* later, int head_stride);
  void (*conclude)(const float* partial, int head_size, float* out);
  void (*rotate)(const float* head, int size, const float* turns, int pairs, float* out);
  void (*norm)(const NormArgs&, const float* x, float* out);  // `size` floats, which need no padding
  // These may work in place.
  void (*activate)(Activation activation, float factor, const float* x, int size, float* out);
  void (*multiply)(const float* a, const float* b, int size, float* out);
  void (*add)(const float* a, const float* b, int size, float* out);
  // Adds each use's totals, times its share, to its token's row.
  void (*accumulate)(const Totals&, int panels, const ExpertUse* uses, int count, float* output, size_t stride);
  void (*convolve)(const ConvolveArgs&);
  void (*scan)(const ScanArgs&);
  float (*decode_half)(uint16_t half);
};

struct InstructionSet {
  std::string_view name;
  bool (*supported)();
  const KernelSet* kernels;
};

// Every set in this build, slowest first. Dispatch, the tests and the microbenchmark all read this list.
std::span<const InstructionSet> InstructionSets();

// The fastest that this CPU runs, up to the one that `cap` names; an empty cap allows all.
const InstructionSet& BestInstructionSet(std::string_view cap);

}  // namespace lodger::cpu
