#include "backend/gpu/lowering.h"

#include <algorithm>
#include <cmath>

#include "backend/gpu/products.h"

namespace lodger::gpu {
namespace {

constexpr uint kAttendingGroupsPerUnit = 4;

class Lowering {
 public:
  explicit Lowering(ScriptWriter& writer)
      : writer_(writer), plan_(writer.plan()), bindings_(writer.bindings()), table_(plan_, writer.size()) {}

  void Run() {
    writer_.BeginStep(0, false);
    writer_.script().upload_bytes = table_.words * kWordBytes;
    writer_.Add({bindings_.upload, 0, bindings_.batch, 0, writer_.script().upload_bytes});
    for (const BufferId id : plan_.imports) AddHostRows(id, nullptr);
    for (index_ = 0; index_ < plan_.steps.size(); ++index_) {
      const Step& step = plan_.steps[index_];
      if (writer_.size().RowsFor(step) == 0) continue;
      writer_.BeginStep(index_, step.outputs_only);
      std::visit([this](const auto& work) { this->Add(work); }, step.work);
    }
    if (writer_.size().outputs > 0) AddReadBack();
  }

 private:
  const StepLayout& step_layout() const { return writer_.layout().steps[index_]; }
  const Buffer* StateBuffer(size_t part) const { return ScriptWriter::BufferOf(bindings_.states, part); }
  uint RecurrentWords() const { return writer_.layout().state_parts[step_layout().state_part].block_words; }
  size_t BytesOf(BufferId id) const { return size_t{writer_.rows()} * plan_.buffers[id].stride * kWordBytes; }

  void AddHostRows(BufferId id, const Step* embed) {
    Script& script = writer_.script();
    script.host_rows.push_back({id, script.upload_bytes, embed});
    writer_.Add({bindings_.upload, script.upload_bytes, bindings_.arena, writer_.At(id) * kWordBytes, BytesOf(id)});
    script.upload_bytes += BytesOf(id);
  }

  void AddReadBack() {
    writer_.BeginStep(plan_.steps.size() - 1, true);
    Script& script = writer_.script();
    const uint values = writer_.At(plan_.output);
    script.found_offset = script.read_back_bytes = BytesOf(plan_.output);
    // The room is taken by every class, so that the largest tells how much any needs.
    const uint rows = std::min(writer_.rows(), BatchClass::kMostBestRows);
    const uint size = plan_.output_size();
    const auto groups = static_cast<uint>(std::ceil(std::sqrt(Parts(size, kThreads))));
    const BestArguments arguments = {values, size, writer_.Scratch(uint64_t{rows} * groups * kThreads),
                                     writer_.Scratch(uint64_t{rows} * kFoundWords)};
    const size_t found_bytes = size_t{rows} * kFoundWords * kWordBytes;
    script.read_back_bytes += found_bytes;
    if (!writer_.size().best) {
      return writer_.Add({bindings_.arena, values * kWordBytes, bindings_.read_back, 0, script.found_offset});
    }
    for (const Kernel kernel : {Kernel::kPeaks, Kernel::kBest}) writer_.Add(kernel, {{groups, rows, 1}}, arguments);
    writer_.Add({bindings_.arena, arguments.found * kWordBytes, bindings_.read_back, script.found_offset, found_bytes});
  }

  void Add(const EmbedStep& step) { AddHostRows(step.output, &plan_.steps[index_]); }
  void Add(const LinearStep& step) { AddLinear(writer_, step, step_layout()); }
  void Add(const ExpertsStep& step) { AddExperts(writer_, step, step_layout()); }

  void Add(const NormStep& step) {
    const uint features = writer_.Features(step.input);
    const uint size = step.norm.size;
    writer_.Add(Kernel::kNorm, {{writer_.rows(), features / size, 1}},
                NormArguments{writer_.At(step.input), features, size, writer_.SpecOf(step.norm), writer_.At(step.gate),
                              writer_.At(step.residual), writer_.At(step.output), writer_.outputs_only()});
  }

  void Add(const ElementwiseStep& step) {
    const uint features = writer_.Features(step.output);
    writer_.Add(Kernel::kElementwise, {{writer_.rows(), Parts(features, kThreads), 1}},
                ElementwiseArguments{.source = writer_.At(step.first) + step.first_feature,
                                     .source_stride = StrideOf(writer_.Features(step.first)),
                                     .activation = step.activation.kind,
                                     .limit = step.activation.limit,
                                     .factor = step.factor,
                                     .multiplier = step.operation == Operation::kMultiply ? writer_.At(step.second) : 0,
                                     .addend = step.operation == Operation::kAdd ? writer_.At(step.second) : 0,
                                     .result = writer_.At(step.output),
                                     .features = features,
                                     .outputs_only = writer_.outputs_only()});
  }

  void Add(const RopeStoreStep& step) {
    RopeStoreArguments arguments = {.queries = writer_.At(step.queries),
                                    .rotated_queries = writer_.At(step.rotated_queries),
                                    .keys = writer_.At(step.keys),
                                    .values = writer_.At(step.values),
                                    .query_norm = writer_.SpecOf(step.query_norm),
                                    .key_norm = writer_.SpecOf(step.key_norm),
                                    .value_norm = writer_.SpecOf(step.value_norm),
                                    .outputs_only = writer_.outputs_only()};
    if (step.state >= 0) arguments.shape = writer_.layout().state_parts[step.state].shape;
    if (step.rope >= 0) {
      const RopeSpec& rope = plan_.ropes[step.rope];
      arguments.shape.head_size = rope.head_size;
      arguments.pairs = rope.frequencies.size();
      arguments.turns = TableLayout::TurnsBefore(plan_, step.rope);
      if (step.queries != kNoBuffer) arguments.query_heads = writer_.Features(step.queries) / rope.head_size;
    }
    writer_.Add(Kernel::kRopeStore, {{writer_.rows(), arguments.query_heads + 2 * arguments.shape.heads, 1}}, arguments,
                step.state >= 0 ? StateBuffer(step.state) : nullptr);
  }

  void Add(const AttentionStep& step) {
    const StateSpec& state = plan_.states[step.state];
    const StateShape& shape = writer_.layout().state_parts[step.state].shape;
    const BatchClass& size = writer_.size();
    const uint rows = writer_.rows();
    const uint width = Padded(shape.head_size, 8);
    const uint heads = step.spec.heads;
    // Sixteen queries at a time suit prompts. Streams have too few, and need their positions split to fill a GPU.
    const bool in_sixteens = rows > BatchClass::kMostStreamedRows && rows > 2 * size.runs && width <= kMaxHeadSize / 2;
    const uint queries = in_sixteens ? 16 : 4;
    const uint stretches = size.StretchesIn(rows);
    const uint per_stretch = shape.heads * Parts(std::min(rows, kStretchRows) * (heads / shape.heads), queries);
    const uint wanted = std::min(writer_.info().compute_units * kAttendingGroupsPerUnit, kCounters);
    const uint most_seen = state.window > 0 ? state.window : plan_.options.context;
    // Most groups of a batch of streams find nothing to do, so they do not count.
    const uint busy = std::min(stretches * per_stretch, std::max(size.runs * shape.heads, rows * heads / queries));
    uint splits = std::min({wanted / busy, kMaxSplits, Parts(most_seen, kPagePositions)});
    splits = in_sixteens || stretches * per_stretch > kCounters
                 ? 1
                 : std::clamp(splits, 1U, kSplitRoom / (stretches * per_stretch));

    AttendArguments arguments = {.queries = writer_.At(step.queries),
                                 .heads = heads,
                                 .shape = shape,
                                 .window = static_cast<uint>(state.window),
                                 .causal = state.causal,
                                 .scale = step.spec.scale,
                                 .stretches = table_.stretches,
                                 .splits = splits,
                                 .partials = writer_.Scratch(uint64_t{kSplitRoom} * SplitWords(shape.head_size)),
                                 .counters = kCountersAt,
                                 .result = writer_.At(step.output),
                                 .outputs_only = writer_.outputs_only()};
    // Deep in a long prompt, one launch could outlast a watchdog.
    const double stretch_work = 2.0 * kStretchRows * heads * width * std::min(size.depth, most_seen);
    const auto at_once =
        static_cast<uint>(std::clamp<double>(writer_.SegmentWork() / (stretch_work + 1), 1, stretches));
    for (; arguments.first_stretch < stretches; arguments.first_stretch += at_once) {
      const uint count = std::min(at_once, stretches - arguments.first_stretch);
      writer_.Add(in_sixteens ? Kernel::kAttendSixteen : Kernel::kAttendFour,
                  {{count, per_stretch, splits}, stretch_work * count, queries * width, {shape.format}}, arguments,
                  StateBuffer(step.state));
    }
  }

  void Add(const ConvolveStep& step) {
    const uint features = writer_.Features(step.input);
    const Layout& layout = writer_.layout();
    writer_.Add(Kernel::kConvolve, {{writer_.size().runs, Parts(features, kThreads), 1}},
                ConvolveArguments{writer_.At(step.input), features, static_cast<uint>(step.weight->columns),
                                  layout.ConstantAt(step.weight), layout.ConstantAt(step.bias), step.activation.kind,
                                  step.activation.limit, writer_.At(step.output), table_.runs, RecurrentWords()},
                StateBuffer(step_layout().state_part));
  }

  void Add(const ScanStep& step) {
    const ScanSpec& spec = step.spec;
    const ScanArguments arguments = {.mixed = writer_.At(step.mixed),
                                     .decays = writer_.At(step.decays),
                                     .strengths = writer_.At(step.strengths),
                                     .weight = writer_.layout().ConstantAt(step.weight),
                                     .bias = writer_.layout().ConstantAt(step.bias),
                                     .key_heads = static_cast<uint>(spec.key_heads),
                                     .value_heads = static_cast<uint>(spec.value_heads),
                                     .key_size = static_cast<uint>(spec.key_size),
                                     .value_size = static_cast<uint>(spec.value_size),
                                     .tiled = spec.tiled,
                                     .result = writer_.At(step.output),
                                     .runs = table_.runs,
                                     .block_words = RecurrentWords()};
    const Grid grid = {{writer_.size().runs, arguments.value_heads, Parts(arguments.value_size, kScanColumns)},
                       8.0 * writer_.rows() * arguments.block_words,
                       StripWords(arguments.key_size)};
    writer_.Add(Kernel::kScan, grid, arguments, StateBuffer(step_layout().state_part));
  }

  static constexpr uint kSplitRoom = 2 * kCounters;  // the parts that attention can leave

  ScriptWriter& writer_;
  const Plan& plan_;
  const Bindings& bindings_;
  const TableLayout table_;
  size_t index_ = 0;
};

}  // namespace

Script Lower(const Plan& plan, const Layout& layout, const DeviceInfo& info, const Bindings& bindings,
             const BatchClass& size) {
  ScriptWriter writer(plan, layout, info, bindings, size);
  Lowering(writer).Run();
  return std::move(writer.script());
}

WorkSizes WorkSizesOf(const Plan& plan, const Layout& layout, const DeviceInfo& info) {
  const BatchClass largest = BatchClass::Largest(plan);
  const size_t table_bytes = TableLayout(plan, largest).words * kWordBytes;
  if (table_bytes > BufferLimitOf(info)) {
    Fail(ErrorCode::kUnsupported, "A context of ", Grouped(plan.options.context), " tokens has more pages than ",
         info.name, " can list. Ask for a shorter context.");
  }
  const Script script = Lower(plan, layout, info, {}, largest);
  return {script.arena_words, table_bytes, script.upload_bytes};
}

}  // namespace lodger::gpu
