// Attention over one span of a paged cache, for a few queries that share a KV head: two small matrix products.
//
// A position that a query does not see gets the weight 0, which leaves its sums as they were, because whatever is
// stored there is finite. So a query's bits do not depend on its neighbours in the tile.
#pragma once

#include "backend/cpu/kernels/math.h"
#include "backend/cpu/kernels/streams.h"

namespace lodger::cpu {
namespace {

LODGER_INLINE Floats FiniteAsHalf(Floats x) { return Min(Max(x, Splat(-65504)), Splat(65504)); }

// The cache's two storage types. `half` points to a page's keys or to its values, and `index` counts elements in it.
struct HalfCache {
  static constexpr int kBytes = 2;

  LODGER_INLINE static Floats KeyScales(const HeadLayout&, const std::byte*, int, int) { return Floats{}; }
  LODGER_INLINE static Floats ValueScale(const HeadLayout&, const std::byte*, int) { return Floats{}; }
  LODGER_INLINE static Floats Read(const std::byte* half, int index, Floats) { return LoadHalves(half + 2 * index); }

  static void Write(const HeadLayout& head, const float* key, const float* value, std::byte* page, int slot) {
    for (int i = 0; i < head.size; i += kLanes) {
      uint16_t halves[kLanes];
      StoreHalves(halves, FiniteAsHalf(LoadFirst(key + i, head.size - i)));
      for (int k = 0; k < kLanes; ++k) Store(page + 2 * ((i + k) * kPageTokens + slot), halves[k]);
      StoreHalves(page + head.half_bytes + 2 * (slot * head.stride + i),
                  FiniteAsHalf(LoadFirst(value + i, head.size - i)));
    }
  }
};

struct ByteCache {
  static constexpr int kBytes = 1;

  LODGER_INLINE static Floats KeyScales(const HeadLayout& head, const std::byte* half, int feature, int slot) {
    return LoadHalves(half + head.scales_offset + 2 * (feature / kBlockColumns * kPageTokens + slot));
  }
  LODGER_INLINE static Floats ValueScale(const HeadLayout& head, const std::byte* half, int index) {
    return SplatHalf(Load<uint16_t>(half + head.scales_offset + 2 * (static_cast<unsigned>(index) / kBlockColumns)));
  }
  LODGER_INLINE static Floats Read(const std::byte* half, int index, Floats scale) {
    return ToFloats(LoadBytes(half + index)) * scale;
  }

  static void Write(const HeadLayout& head, const float* key, const float* value, std::byte* page, int slot) {
    std::byte* values = page + head.half_bytes;
    for (int i = 0; i < head.size; i += kBlockColumns) {
      std::byte levels[kBlockColumns];
      Encode(key + i, levels, page + head.scales_offset + 2 * (i / kBlockColumns * kPageTokens + slot));
      for (int k = 0; k < kBlockColumns; ++k) page[(i + k) * kPageTokens + slot] = levels[k];
      const int index = slot * head.stride + i;
      Encode(value + i, values + index, values + head.scales_offset + 2 * (index / kBlockColumns));
    }
  }

 private:
  static void Encode(const float* x, std::byte* levels, std::byte* scale) {
    Floats floats[Quantized::kVectors];
    for (int i = 0; i < Quantized::kVectors; ++i) floats[i] = FiniteAsHalf(Load<Floats>(x + i * kLanes));
    const Quantized quantized(floats);
    quantized.StoreLevels(levels);
    uint16_t halves[kLanes];
    StoreHalves(halves, Splat(quantized.scale));
    Store(scale, halves[0]);
  }
};

template <class Cache>
bool StoreState(const HeadLayout& head, const float* key, const float* value, std::byte* page, int slot) {
  Cache::Write(head, key, value, page, slot);
  Floats zeros = {};
  for (int i = 0; i < head.size; i += kLanes)
    zeros += (LoadFirst(key + i, head.size - i) + LoadFirst(value + i, head.size - i)) * 0;
  return Fold(zeros, kAdd)[0] == 0;
}

// Fetches one half of each page of a span while the other half is being worked on. It goes from page to page after
// every `prefetch_run` bytes.
class SpanPrefetcher {
 public:
  LODGER_INLINE SpanPrefetcher(const SpanArgs& args, const std::byte* const (&pages)[kSpanPages], int offset)
      : run_(args.prefetch_run), half_bytes_(run_ > 0 ? args.head.half_bytes : 0) {
    for (const std::byte* page : pages) {
      if (page != nullptr) streams_[count_++] = reinterpret_cast<uintptr_t>(page + offset);
    }
  }

  // To be called each time that this many bytes have been read.
  template <int kBytes>
  LODGER_INLINE void Advance() {
    if (at_ >= run_end_) [[unlikely]] {
      if (done_ >= half_bytes_ || count_ == 0) return;
      at_ = streams_[stream_] + done_;
      run_end_ = at_ + run_;
      if (++stream_ == count_) {
        stream_ = 0;
        done_ += run_;
      }
    }
    Prefetch<kBytes, Into::kSecondLevel>(at_);
    at_ += kBytes;
  }

 private:
  uintptr_t streams_[kSpanPages];
  uintptr_t at_ = 0;
  uintptr_t run_end_ = 0;
  int run_;
  int half_bytes_;
  int count_ = 0;
  int stream_ = 0;
  int done_ = 0;  // of each stream
};

template <class Cache, int kQueries>
struct SpanAttention {
  // As many vectors side by side as leave the accumulators in registers.
  static constexpr int kWidth = kAccumulators >= 4 * kQueries ? 4 : 2;
  static constexpr int kSlots = kWidth * kLanes;

  const SpanArgs& args;
  int begin = kSpanTokens;  // what any of the queries sees
  int end = 0;
  alignas(kLineBytes) float scores[kQueries][kSpanTokens];

  LODGER_INLINE explicit SpanAttention(const SpanArgs& span) : args(span) {
    for (int q = 0; q < kQueries; ++q) {
      if (args.queries[q].begin >= args.queries[q].end) continue;
      begin = Least(begin, args.queries[q].begin);
      end = Most(end, args.queries[q].end);
    }
  }

  LODGER_INLINE void Score(int position, SpanPrefetcher& prefetcher) {
    const std::byte* keys = args.pages[position / kPageTokens];
    const int slot = position % kPageTokens;
    Floats sums[kQueries][kWidth] = {};
    for (int block = 0; block < args.head.size; block += kBlockColumns) {
      Floats scales[kWidth];
      LODGER_UNROLL
      for (int v = 0; v < kWidth; ++v) scales[v] = Cache::KeyScales(args.head, keys, block, slot + v * kLanes);
      for (int i = block, last = Least(block + kBlockColumns, args.head.size); i < last; ++i) {
        prefetcher.Advance<kSlots * Cache::kBytes>();
        Floats stored[kWidth];
        LODGER_UNROLL
        for (int v = 0; v < kWidth; ++v)
          stored[v] = Cache::Read(keys + (i * kPageTokens + slot) * Cache::kBytes, v * kLanes, scales[v]);
        LODGER_UNROLL
        for (int q = 0; q < kQueries; ++q) {
          const Floats feature = Splat(args.queries[q].query[i]);
          LODGER_UNROLL
          for (int v = 0; v < kWidth; ++v) sums[q][v] = Fma(stored[v], feature, sums[q][v]);
        }
      }
    }
    LODGER_UNROLL
    for (int q = 0; q < kQueries; ++q) {
      LODGER_UNROLL
      for (int v = 0; v < kWidth; ++v) Store(scores[q] + position + v * kLanes, sums[q][v] * args.scale);
    }
  }

  // Turns a query's scores into weights.
  LODGER_INLINE void Soften(int q) {
    const SpanQuery& query = args.queries[q];
    float* row = scores[q];
    const int first = begin / kPanelRows * kPanelRows;
    const int last = (end + kPanelRows - 1) / kPanelRows * kPanelRows;
    for (int i = first; i < Least(query.begin, last); ++i) row[i] = -kInfinity;
    for (int i = Most(query.end, first); i < last; ++i) row[i] = -kInfinity;

    Floats highests = Splat(-__FLT_MAX__);
    for (int i = first; i < last; i += kLanes) highests = Max(Load<Floats>(row + i), highests);
    const float highest = Fold(highests, [](Floats a, Floats b) LODGER_LAMBDA { return Max(a, b); })[0];
    Floats sums[kParts] = {};
    for (int i = first; i < last; i += kPanelRows) {
      LODGER_UNROLL
      for (int part = 0; part < kParts; ++part) {
        const Floats weights = Exp(Load<Floats>(row + i + part * kLanes) - highest);
        Store(row + i + part * kLanes, weights);
        sums[part] += weights;
      }
    }
    query.partial[0] = highest;
    query.partial[1] = SumOfSixteen(sums);
  }

  template <int kVectors>
  LODGER_INLINE void Mix(int feature, SpanPrefetcher& prefetcher) {
    const HeadLayout head = args.head;
    Floats sums[kQueries][kVectors] = {};
    for (int position = begin; position < end;) {
      const std::byte* values = args.pages[position / kPageTokens] + head.half_bytes;
      int index = position % kPageTokens * head.stride + feature;
      for (const int last = Least(end, (position / kPageTokens + 1) * kPageTokens); position < last;
           ++position, index += head.stride) {
        prefetcher.Advance<kVectors * kLanes * Cache::kBytes>();
        Floats stored[kVectors];
        LODGER_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          const Floats scale = Cache::ValueScale(head, values, index + v * kLanes / kBlockColumns * kBlockColumns);
          stored[v] = Cache::Read(values + index * Cache::kBytes, v * kLanes, scale);
        }
        LODGER_UNROLL
        for (int q = 0; q < kQueries; ++q) {
          const Floats weight = Splat(scores[q][position]);
          LODGER_UNROLL
          for (int v = 0; v < kVectors; ++v) sums[q][v] = Fma(stored[v], weight, sums[q][v]);
        }
      }
    }
    LODGER_UNROLL
    for (int q = 0; q < kQueries; ++q) {
      LODGER_UNROLL
      for (int v = 0; v < kVectors; ++v)
        Store(args.queries[q].partial + kPartialHeader + feature + v * kLanes, sums[q][v]);
    }
  }

  [[gnu::noinline]] static void Run(const SpanArgs& span) {
    SpanAttention work(span);
    SpanPrefetcher values(span, span.pages, span.head.half_bytes);
    for (int position = work.begin / kSlots * kSlots; position < work.end; position += kSlots)
      work.Score(position, values);
    for (int q = 0; q < kQueries; ++q) work.Soften(q);
    SpanPrefetcher next_keys(span, span.next, 0);
    int feature = 0;
    for (; feature + kSlots <= span.head.stride; feature += kSlots) work.template Mix<kWidth>(feature, next_keys);
    for (; feature < span.head.stride; feature += kLanes) work.template Mix<1>(feature, next_keys);
  }
};

template <class Cache>
void AttendSpan(const SpanArgs& args) {
  Repeat<kMaxSpanQueries>([&](auto index) LODGER_LAMBDA {
    constexpr int kQueries = decltype(index)::value + 1;
    if (args.count == kQueries) SpanAttention<Cache, kQueries>::Run(args);
  });
}

// A partial of no positions has the lowest float as its highest score, and zeros. Merging one changes nothing.
inline void MergePartials(float* partial, const float* later, int head_stride) {
  const Floats highest = Max(Splat(partial[0]), Splat(later[0]));
  const Floats kept = Exp(partial[0] - highest);
  const Floats added = Exp(later[0] - highest);
  partial[0] = highest[0];
  partial[1] = partial[1] * kept[0] + later[1] * added[0];
  for (int i = kPartialHeader; i < kPartialHeader + head_stride; i += kLanes) {
    Store(partial + i, Load<Floats>(partial + i) * kept + Load<Floats>(later + i) * added);
  }
}

inline void ConcludePartial(const float* partial, int head_size, float* out) {
  const float inverse = 1 / partial[1];
  int i = 0;
  for (; i + kLanes <= head_size; i += kLanes) Store(out + i, Load<Floats>(partial + kPartialHeader + i) * inverse);
  for (; i < head_size; ++i) out[i] = partial[kPartialHeader + i] * inverse;
}

}  // namespace
}  // namespace lodger::cpu
