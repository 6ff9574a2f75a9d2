// What the host and the kernels agree on: layouts and arguments. It is read as C++ and as GLSL.
//
// A place in a buffer is counted in words. Nothing lies at 0 in the arena or the constants, so 0 means "none". A row of
// the arena is StrideOf(features) long, and its padding may hold anything.

CONSTANT uint kThreads = 128u;
CONSTANT uint kMaxStagedWords = 7424u;
CONSTANT uint kMaxHeadSize = 512u;
CONSTANT uint kPagePositions = 64u;

PURE uint Parts(uint count, uint unit) { return (count + unit - 1u) / unit; }
PURE uint Padded(uint count, uint unit) { return Parts(count, unit) * unit; }
PURE uint StrideOf(uint features) { return Padded(features, 32u); }

// The batch begins with counts. A step that runs only for outputs adds 1 to the place of the first two.
CONSTANT uint kRowCount = 0u;
CONSTANT uint kStretchCount = 2u;
CONSTANT uint kRunCount = 4u;
CONSTANT uint kBestCount = 5u;

// Then come the rows, with these fields.
CONSTANT uint kRowPosition = 0u;
CONSTANT uint kRowEnd = 1u;    // the position after its run's last
CONSTANT uint kRowPages = 2u;  // the place in the batch of its run's pages; that of the window pages follows
CONSTANT uint kRowTurns = 4u;  // the place in the batch of its cosines and sines
CONSTANT uint kRowAdapter = 5u;
CONSTANT uint kRowAdapterScale = 6u;
PURE uint RowAt(uint row) { return 8u + 8u * row; }

// A stretch is a first row and a count: up to this many rows with consecutive positions in one run.
CONSTANT uint kStretchRows = 16u;

// A run has these fields.
CONSTANT uint kRunRows = 0u;  // the place in the batch of a list of its rows
CONSTANT uint kRunSize = 1u;
CONSTANT uint kRunFrom = 2u;  // a recurrent block, or kNoState
CONSTANT uint kRunTo = 3u;
CONSTANT uint kRunWords = 4u;
CONSTANT uint kNoState = 0xffffffffu;

// A format is a word that describes it. Its lowest byte is the bias of its codes.
CONSTANT uint kLowBit = 1u << 8u;     // times the bits of a code in the first plane: 2, 4 or 8
CONSTANT uint kHighBit = 1u << 12u;   // times the bits in the second: 0, 1 or 2
CONSTANT uint kHeadByte = 1u << 16u;  // times the bytes of a block's head: 1, 2 or 4
CONSTANT uint kHasMinimum = 1u << 20u;
CONSTANT uint kHasSuper = 1u << 21u;   // eight blocks share a scale and a minimum, which their heads multiply
CONSTANT uint kHasHalves = 1u << 22u;  // each half of a block has its own step
CONSTANT uint kNonLinear = 1u << 23u;
CONSTANT uint kTinyFloats = 1u << 24u;
CONSTANT uint kIsFloat = 1u << 25u;

// NOLINTBEGIN(readability-identifier-naming): the formats go by these names.
CONSTANT uint kFormatF32 = kIsFloat + 4u * kHeadByte;
CONSTANT uint kFormatF16 = kIsFloat + 2u * kHeadByte;
CONSTANT uint kFormatBF16 = kFormatF16 + 1u;
CONSTANT uint kFormatQ8_0 = 8u * kLowBit + 2u * kHeadByte;  // its codes are signed
CONSTANT uint kFormatQ4_0 = 4u * kLowBit + 2u * kHeadByte + 8u;
CONSTANT uint kFormatQ4_1 = 4u * kLowBit + 4u * kHeadByte + kHasMinimum;
CONSTANT uint kFormatQ5_0 = 4u * kLowBit + kHighBit + 2u * kHeadByte + 16u;
CONSTANT uint kFormatQ5_1 = kFormatQ4_1 + kHighBit;
CONSTANT uint kFormatQ2_K = 2u * kLowBit + 2u * kHeadByte + kHasSuper + kHasHalves + kHasMinimum;
CONSTANT uint kFormatQ3_K = 2u * kLowBit + kHighBit + 2u * kHeadByte + kHasSuper + kHasHalves + 4u;
CONSTANT uint kFormatQ4_K = 4u * kLowBit + 2u * kHeadByte + kHasSuper + kHasMinimum;
CONSTANT uint kFormatQ5_K = kFormatQ4_K + kHighBit;
CONSTANT uint kFormatQ6_K = 4u * kLowBit + 2u * kHighBit + 2u * kHeadByte + kHasSuper + kHasHalves + 32u;
CONSTANT uint kFormatIQ4_NL = 4u * kLowBit + 2u * kHeadByte + kNonLinear;
CONSTANT uint kFormatIQ4_XS = 4u * kLowBit + kHeadByte + kHasSuper + kNonLinear;
CONSTANT uint kFormatMXFP4 = 4u * kLowBit + kHeadByte + kTinyFloats;
// NOLINTEND(readability-identifier-naming)

// The lists that WITH_FORMAT takes. The first two follow the order of WeightType.
// clang-format off
#define FLOAT_FORMATS(X, a) X(kFormatF32, a) X(kFormatF16, a) X(kFormatBF16, a)
#define QUANTISED_FORMATS(X, a) \
  X(kFormatQ8_0, a) X(kFormatQ4_0, a) X(kFormatQ4_1, a) X(kFormatQ5_0, a) X(kFormatQ5_1, a) X(kFormatQ2_K, a) \
  X(kFormatQ3_K, a) X(kFormatQ4_K, a) X(kFormatQ5_K, a) X(kFormatQ6_K, a) X(kFormatIQ4_NL, a) X(kFormatIQ4_XS, a) \
  X(kFormatMXFP4, a)
#define STATE_FORMATS(X, a) X(kFormatF16, a) X(kFormatQ8_0, a)
// clang-format on

PURE bool Has(uint flags, uint flag) { return (flags & flag) != 0u; }
PURE uint BiasOf(uint format) { return format & 255u; }
PURE uint LowBitsOf(uint format) { return format / kLowBit & 15u; }
PURE uint HighBitsOf(uint format) { return format / kHighBit & 15u; }
PURE uint HeadBytesOf(uint format) { return format / kHeadByte & 15u; }  // for floats, the bytes of a weight

// A matrix is a series of panels of rows, and a row a series of blocks of 32 weights; both are padded with zeros. A
// panel has up to four planes: low bits, high bits, heads and supers. In each, the rows' parts of a block lie side by
// side, so that neighbouring threads read neighbouring memory. weights.h reads them.
CONSTANT uint kPanelRows = 8u;
PURE uint HighPlaneAt(uint format, uint blocks) { return blocks * kPanelRows * LowBitsOf(format); }
PURE uint HeadsAt(uint format, uint blocks) { return blocks * kPanelRows * (LowBitsOf(format) + HighBitsOf(format)); }
PURE uint SupersAt(uint format, uint blocks) {
  return HeadsAt(format, blocks) + blocks * kPanelRows / 4u * HeadBytesOf(format);
}
PURE uint PanelWords(uint format, uint blocks) {
  if (Has(format, kIsFloat)) return blocks * kPanelRows * 8u * HeadBytesOf(format);
  return Padded(SupersAt(format, blocks) + (Has(format, kHasSuper) ? blocks : 0u), 4u);
}

// A block of quantised inputs: 32 signed bytes, their scale, the sum of each half's values, and a spare word.
CONSTANT uint kInputBlockWords = 12u;
// In `staged`, all the blocks' codes come first, and then their heads with no spare word.
CONSTANT uint kStagedBlockWords = 11u;

// A page is [KV head][keys, then values], each this long. state.h has the rest.
PURE uint PageHeadWords(uint format, uint head_size) {
  return format == kFormatF16 ? Padded(head_size, 8u) * 32u : head_size * 18u;
}

// The values of Activation::Kind.
CONSTANT uint kSilu = 1u;
CONSTANT uint kGelu = 2u;
CONSTANT uint kGeluTanh = 3u;
CONSTANT uint kSigmoid = 4u;
CONSTANT uint kTanh = 5u;

struct Matrix {
  uint weights;
  uint format;
  uint rows;  // 0 if there is no such matrix
  uint bias;
  uint addend;  // laid out like the result, and added with the bias
  uint result;
  uint stride;  // of the result
};

CONSTANT uint kOutputsOnly = 1u;
CONSTANT uint kGated = 2u;       // vector kernels: the second matrix has no result, and multiplies the first's
CONSTANT uint kMultiplies = 4u;  // the result multiplies what was in its place
CONSTANT uint kReadsPairs = 8u;  // the source has a row for each pair, not each token

// With experts, a result has a row for each pair: token * used + the rank of its expert. Each Matrix is then the first
// of several. A vector kernel finds each pair's expert at `routes`, and a tile kernel each expert's list of pairs.
struct ProductArguments {
  Matrix first;
  Matrix second;
  Matrix third;
  uint source;  // floats for float weights and for a staged kernel, else quantised
  uint columns;
  uint norm;  // the weights of an RMS norm, for a staged kernel
  float epsilon;
  uint activation;  // this and the next two are for the first matrix alone
  float limit;
  uint residual;
  uint flags;
  uint routes;
  uint used;
  uint experts;  // the number of the first that is in this buffer, plus 65,536 times how many are
};

CONSTANT uint kRms = 1u;
CONSTANT uint kCentred = 2u;

struct NormSpec {
  uint kind;  // 0 for none
  uint weight;
  uint bias;
  float epsilon;
};

struct QuantiseArguments {
  uint source;
  uint columns;
  NormSpec norm;
  uint result;
  uint outputs_only;
  uint repeat;  // the source has this many rows for each of the batch's
};

struct NormArguments {
  uint source;
  uint features;
  uint size;
  NormSpec norm;
  uint gate;
  uint residual;
  uint result;
  uint outputs_only;
};

struct ElementwiseArguments {
  uint source;
  uint source_stride;
  uint activation;
  float limit;
  float factor;
  uint multiplier;
  uint addend;
  uint result;
  uint features;
  uint outputs_only;
};

struct StateShape {
  uint format;
  uint heads;
  uint head_size;
  uint pages;  // the field of a row that leads to them
};

struct RopeStoreArguments {
  uint queries;
  uint rotated_queries;
  uint query_heads;
  uint keys;
  uint values;
  StateShape shape;  // with no heads if nothing is stored
  uint pairs;        // of features that turn
  uint turns;        // within a row's
  NormSpec query_norm;
  NormSpec key_norm;
  NormSpec value_norm;
  uint outputs_only;
};

CONSTANT uint kMaxSplits = 32u;

// What a group leaves of its split of the positions: four highest scores, four totals and four sums of values.
PURE uint SplitWords(uint head_size) { return 8u + 4u * Padded(head_size, 8u); }

struct AttendArguments {
  uint queries;
  uint heads;
  StateShape shape;
  uint window;
  uint causal;
  float scale;
  uint stretches;  // in the batch
  uint first_stretch;
  uint splits;
  uint partials;
  uint counters;  // 0 before and after
  uint result;
  uint outputs_only;
};

// A block is [earlier input][feature], oldest first.
struct ConvolveArguments {
  uint source;
  uint features;
  uint taps;
  uint weight;
  uint bias;
  uint activation;
  float limit;
  uint result;
  uint runs;  // in the batch
  uint block_words;
};

// A group keeps a strip of a head's matrix: a few threads share each column. A block is [head][strip][cell][thread].
CONSTANT uint kScanSharers = 8u;
CONSTANT uint kScanColumns = kThreads / kScanSharers;
PURE uint StripWords(uint key_size) { return Parts(key_size, kScanSharers) * kThreads; }

struct ScanArguments {
  uint mixed;
  uint decays;
  uint strengths;
  uint weight;
  uint bias;
  uint key_heads;
  uint value_heads;
  uint key_size;
  uint value_size;
  uint tiled;
  uint result;
  uint runs;
  uint block_words;
};

struct RouteArguments {
  uint scores;
  uint experts;
  uint used;  // at most kThreads
  uint normalised;
  uint scales;
  uint chosen;  // by pair, as are the shares
  uint shares;
  uint lists;     // for each expert the place and the size of its list, and then room for the lists
  uint capacity;  // of a list
  uint parts;     // what each pair gives
  uint features;
  uint residual;
  uint result;
  uint outputs_only;
};

struct AdaptArguments {
  uint values;
  uint rank;
  uint adapter;
  float scale;
  uint outputs_only;
};

// For each output: how many values were found, a spare word, and then the bits and the index of each that has room.
CONSTANT uint kFoundWords = 512u;

struct BestArguments {
  uint values;
  uint size;
  uint peaks;
  uint found;
};
