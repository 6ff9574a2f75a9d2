#include "backend/gpu/products.h"

#include <algorithm>

namespace lodger::gpu {
namespace {

// A group that stages its input pays for that once, so there are only as many as a GPU can run at a time.
constexpr uint kStagingGroupsPerUnit = 4;
constexpr uint kGroupsPerUnit = 64;

// A product's input, which is normed or quantised only if a launch needs that done for it, and only once.
class Source {
 public:
  Source(ScriptWriter& writer, uint at, uint columns, const Norm& norm = {}, uint repeat = 1)
      : writer_(writer), at_(at), columns_(columns), norm_(norm), repeat_(repeat) {
    if (norm.size != 0 && static_cast<uint>(norm.size) != columns) {
      at_ = Floats();
      norm_ = {};
    }
  }

  uint at() const { return at_; }
  uint columns() const { return columns_; }
  const Norm& norm() const { return norm_; }

  // 0 if a kernel cannot stage it, or gains nothing by that.
  uint StagedWords(bool as_floats) const {
    if (norm_.size == 0 ? as_floats : norm_.centred || norm_.bias != nullptr || norm_.weight == nullptr) return 0;
    const uint words = Parts(columns_, 32) * (as_floats ? 32 : kStagedBlockWords);
    return words <= kMaxStagedWords ? words : 0;
  }

  uint Floats() {
    if (norm_.size == 0) return at_;
    if (floats_ != 0) return floats_;
    floats_ = writer_.Scratch(uint64_t{writer_.rows()} * StrideOf(columns_));
    const uint size = norm_.size;
    writer_.Add(Kernel::kNorm, {{writer_.rows(), columns_ / size, 1}},
                NormArguments{at_, columns_, size, writer_.SpecOf(norm_), 0, 0, floats_, writer_.outputs_only()});
    return floats_;
  }

  uint Quantised() {
    if (quantised_ != 0) return quantised_;
    quantised_ = writer_.Scratch(uint64_t{writer_.rows()} * repeat_ * (columns_ / 32) * kInputBlockWords);
    writer_.Add(Kernel::kQuantise, {{writer_.rows(), repeat_, 1}},
                QuantiseArguments{at_, columns_, writer_.SpecOf(norm_), quantised_, writer_.outputs_only(), repeat_});
    return quantised_;
  }

 private:
  ScriptWriter& writer_;
  uint at_;
  uint columns_;
  Norm norm_;
  uint repeat_;
  uint floats_ = 0;
  uint quantised_ = 0;
};

// A projection's output slot.
struct Slot {
  uint result = 0;
  uint features = 0;
  Activation activation;
  uint bias = 0;
  uint addend = 0;
  uint residual = 0;
};

struct Product {
  Source& source;
  std::span<const Allocation> slabs;
  std::span<const Slot> slots;
  bool gated = false;  // both slots have the same result
  uint used = 0;       // the rest is for experts
  uint routes = 0;
  uint flags = 0;
};

bool UsesTiles(const ScriptWriter& writer) { return writer.rows() > BatchClass::kMostStreamedRows; }

ProductArguments ArgumentsOf(const ScriptWriter& writer, const Product& product, const Piece& piece) {
  const Stack& front = piece.stacks[0];
  const Slot& leader = product.slots[front.slot];
  const auto from_row = [](uint place, const Stack& stack) { return place == 0 ? 0 : place + stack.first_row; };
  std::array<Matrix, 3> matrices = {};
  for (size_t i = 0; i < piece.stacks.size(); ++i) {
    const Stack& stack = piece.stacks[i];
    const Slot& slot = product.slots[stack.slot];
    matrices[i] = {stack.place,
                   stack.format(),
                   stack.rows,
                   from_row(slot.bias, stack),
                   from_row(slot.addend, stack),
                   from_row(slot.result, stack),
                   StrideOf(slot.features)};
  }
  uint flags = product.flags | writer.outputs_only();
  if (product.gated && piece.stacks.size() == 2) flags |= kGated;
  if (product.gated && front.slot == 1) flags |= kMultiplies;
  return {.first = matrices[0],
          .second = matrices[1],
          .third = matrices[2],
          .columns = product.source.columns(),
          .activation = leader.activation.kind,
          .limit = leader.activation.limit,
          .residual = from_row(leader.residual, front),
          .flags = flags,
          .routes = product.routes,
          .used = product.used,
          .experts = piece.first_expert | static_cast<uint>(front.tensors.size()) << 16};
}

uint PartsOf(const ProductArguments& arguments, uint size) {
  if (Has(arguments.flags, kGated)) return Parts(arguments.first.rows, size);
  return Parts(arguments.first.rows, size) + Parts(arguments.second.rows, size) + Parts(arguments.third.rows, size);
}

Kernel VectorKernel(bool is_float, uint tokens) {
  if (tokens == 1) return is_float ? Kernel::kFloatOne : Kernel::kQuantisedOne;
  if (tokens == 4) return is_float ? Kernel::kFloatFour : Kernel::kQuantisedFour;
  return is_float ? Kernel::kFloatEight : Kernel::kQuantisedEight;
}

void AddPiece(ScriptWriter& writer, const Product& product, const Piece& piece) {
  const bool is_float = piece.stacks[0].is_float();
  const uint rows = writer.rows() * std::max(product.used, 1U);
  Source& source = product.source;
  ProductArguments arguments = ArgumentsOf(writer, product, piece);
  Grid grid;
  auto formats_end = grid.formats.begin();
  for (const Stack& stack : piece.stacks) {
    if (std::find(grid.formats.begin(), formats_end, stack.format()) == formats_end) *formats_end++ = stack.format();
    grid.work += 1.0 * rows * stack.rows * source.columns();
  }

  Kernel kernel{};
  if (UsesTiles(writer)) {
    const TileShape tile = is_float ? writer.info().float_tile : writer.info().quantised_tile;
    kernel = is_float ? Kernel::kFloatTile : Kernel::kQuantisedTile;
    grid.groups = {Parts(writer.rows(), tile.tokens), PartsOf(arguments, tile.rows), arguments.experts >> 16};
  } else {
    const uint tokens = rows == 1 || product.used != 0 ? 1 : rows <= 4 ? 4 : 8;
    kernel = VectorKernel(is_float, tokens);
    if (writer.rows() == 1) grid.staged_words = source.StagedWords(is_float);
    if (grid.staged_words != 0) kernel = is_float ? Kernel::kFloatStaged : Kernel::kQuantisedStaged;
    const uint panels = PartsOf(arguments, kPanelRows);
    const uint most = writer.info().compute_units * (grid.staged_words != 0 ? kStagingGroupsPerUnit : kGroupsPerUnit);
    const uint passes = Parts(rows, tokens);
    grid.groups = {Parts(panels, Parts(panels, std::min<uint>(Parts(most, passes), UINT16_MAX))), passes, 1};
  }
  if (grid.staged_words != 0) {
    arguments.source = source.at();
    arguments.norm = writer.layout().ConstantAt(source.norm().weight);
    arguments.epsilon = source.norm().epsilon;
  } else {
    arguments.source = is_float ? source.Floats() : source.Quantised();
  }
  writer.Add(kernel, grid, arguments, ScriptWriter::BufferOf(product.slabs, piece.slab));
}

void Multiply(ScriptWriter& writer, const Product& product, std::span<const Piece> pieces) {
  for (const Piece& piece : pieces) {
    if (!product.gated || !UsesTiles(writer)) {
      AddPiece(writer, product, piece);
      continue;
    }
    for (const Stack& stack : piece.stacks) AddPiece(writer, product, {{stack}, piece.first_expert, piece.slab});
  }
}

// What the batch's adapters add to a projection, or 0 if none changes it.
uint AddAdapters(ScriptWriter& writer, Source& source, const Tensor& weight) {
  Slot addend{.features = static_cast<uint>(weight.rows)};
  for (const int32_t number : writer.size().adapters) {
    const LoadedAdapter& adapter = writer.bindings().adapters->at(number);
    const auto found = adapter.layout.entries.find(&weight);
    if (found == adapter.layout.entries.end()) continue;
    const AdapterLayout::Entry& entry = found->second;
    const uint rank = entry.down->rows;
    const Slot values = {writer.Scratch(uint64_t{writer.rows()} * StrideOf(rank)), rank};
    Multiply(writer, {source, adapter.slabs, {&values, 1}}, entry.down_pieces);
    writer.Add(Kernel::kAdapt, {{writer.rows(), 1, 1}},
               AdaptArguments{values.result, rank, static_cast<uint>(number), entry.scale, writer.outputs_only()});
    addend.residual = addend.result;
    if (addend.result == 0) addend.result = writer.Scratch(uint64_t{writer.rows()} * StrideOf(addend.features));
    Source narrow(writer, values.result, rank);
    Multiply(writer, {narrow, adapter.slabs, {&addend, 1}}, entry.up_pieces);
  }
  return addend.result;
}

}  // namespace

void AddLinear(ScriptWriter& writer, const LinearStep& step, const StepLayout& layout) {
  Source source(writer, writer.At(step.input), writer.Features(step.input), step.norm);
  std::vector<Slot> slots;
  slots.reserve(step.projections.size());
  for (const Projection& projection : step.projections) {
    slots.push_back({writer.At((step.gated ? step.projections[0] : projection).output),
                     static_cast<uint>(projection.weight->rows), projection.activation,
                     writer.layout().ConstantAt(projection.bias), AddAdapters(writer, source, *projection.weight),
                     writer.At(projection.residual)});
  }
  Multiply(writer, {source, writer.bindings().slabs, slots, step.gated}, layout.pieces);
}

void AddExperts(ScriptWriter& writer, const ExpertsStep& step, const StepLayout& layout) {
  const uint experts = step.weights.gate.size();
  const uint used = step.spec.used;
  const uint inner = step.spec.intermediate;
  const uint features = writer.Features(step.output);
  const uint64_t pairs = uint64_t{writer.rows()} * used;
  const RouteArguments routes = {.scores = writer.At(step.scores),
                                 .experts = experts,
                                 .used = used,
                                 .normalised = step.spec.normalised,
                                 .scales = writer.layout().ConstantAt(step.weights.scales),
                                 .chosen = writer.Scratch(pairs),
                                 .shares = writer.Scratch(pairs),
                                 .lists = writer.Scratch(uint64_t{experts} * (2 + writer.rows())),
                                 .capacity = writer.rows(),
                                 .parts = writer.Scratch(pairs * StrideOf(features)),
                                 .features = features,
                                 .residual = writer.At(step.residual),
                                 .result = writer.At(step.output),
                                 .outputs_only = writer.outputs_only()};
  writer.Add(Kernel::kRoute, {{writer.rows(), 1, 1}}, routes);
  if (UsesTiles(writer)) writer.Add(Kernel::kGather, {{experts, 1, 1}}, routes);
  const uint table = UsesTiles(writer) ? routes.lists : routes.chosen;

  const uint hidden = writer.Scratch(pairs * StrideOf(inner));
  Source tokens(writer, writer.At(step.input), writer.Features(step.input));
  const std::array<Slot, 2> halves = {{{hidden, inner, step.spec.activation}, {hidden, inner}}};
  Multiply(writer, {tokens, writer.bindings().slabs, halves, true, used, table}, layout.pieces);
  Source of_pairs(writer, hidden, inner, {}, used);
  const Slot parts = {routes.parts, features};
  Multiply(writer, {of_pairs, writer.bindings().slabs, {&parts, 1}, false, used, table, kReadsPairs},
           layout.down_pieces);
  writer.Add(Kernel::kCombine, {{writer.rows(), Parts(features, kThreads), 1}}, routes);
}

}  // namespace lodger::gpu
