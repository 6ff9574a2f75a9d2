#include "runtime/adapters.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "base/hasher.h"
#include "base/option_reader.h"
#include "formats/diagnosis.h"
#include "formats/folder_model.h"
#include "runtime/blueprint.h"
#include "runtime/engine.h"
#include "text/tokenizer/regex.h"

namespace lodger {
namespace {

bool MatchesWhole(std::string_view pattern, std::string_view text) {
  std::vector<ByteRange> matches;
  tokenizer::Regex(Concat("^(?:", pattern, ")$")).FindAll(text, matches);
  return !matches.empty();
}

// A family may divide a weight into parts, each of which takes its own rows of the change.
LowRank ChangeOfPart(const MatrixChange& change, const Tensor& whole, const Tensor& part) {
  if (part.rows == whole.rows) return {change.down, change.up, change.scale};
  const int64_t first = (part.stored.data() - whole.stored.data()) / (std::ssize(whole.stored) / whole.rows);
  const int64_t run_rows = part.run_rows != 0 ? part.run_rows : part.rows;
  return {change.down, PartOf(change.up, first, run_rows, part.rows / run_rows, part.run_period), change.scale};
}

Adapter BindToPlan(const std::string& path, const AdapterFiles& files, const Blueprint& blueprint) {
  Adapter adapter;
  std::set<std::string_view> bound;
  for (const Step& step : blueprint.plan.steps) {
    const auto* linear = std::get_if<LinearStep>(&step.work);
    if (linear == nullptr) continue;
    for (const Projection& projection : linear->projections) {
      const Tensor& weight = *projection.weight;
      const auto change = files.changes.find(weight.name);
      if (change == files.changes.end()) continue;
      adapter[&weight] = ChangeOfPart(change->second, blueprint.checkpoint.tensors.at(weight.name), weight);
      bound.insert(change->first);
    }
  }
  for (const auto& [name, change] : files.changes) {
    if (!bound.contains(name))
      FailToApply(path, Concat("changes ", Quoted(change.stored_name), ", not a linear layer"));
  }
  return adapter;
}

// Also checks the values, while they are at hand.
uint64_t FingerprintOfAdapter(const std::string& path, const AdapterFiles& files) {
  Hasher hasher;
  for (const auto& [name, change] : files.changes) {
    hasher.Add(Concat(name, " ", change.down.rows, " ", change.scale, "\n"));
    for (const Tensor* matrix : {&change.down, &change.up}) {
      const std::vector<float> values = ReadFloats(*matrix);
      if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
        FailDamaged(path, Concat("tensor ", Quoted(matrix->name), " has values that are NaN or infinite"));
      }
      hasher.Add(std::as_bytes(std::span(values)));
    }
  }
  const std::string digits = hasher.Hex();
  uint64_t fingerprint = 0;
  std::from_chars(digits.data(), digits.data() + 2 * sizeof fingerprint, fingerprint, 16);
  return fingerprint | 1;
}

void EvictAdapter(const AdapterFiles& files) {
  for (const auto& [name, change] : files.changes) {
    for (const Tensor* matrix : {&change.down, &change.up}) EvictAround(*matrix, matrix->stored);
  }
}

}  // namespace

AdapterSource AdapterSource::Parse(const Json& entry) {
  AdapterSource source;
  std::optional<std::string> name;
  if (entry.is_string()) {
    source.path = entry.AsString("");
  } else {
    OptionReader reader(entry, "An adapter in \"lora\", if it is not a path,");
    source.path = reader.String("path").value_or("");
    name = reader.String("name");
    source.scale = reader.Number("scale", -kMaxScale, kMaxScale).value_or(1);
    reader.RefuseOthers();
  }
  if (source.path.empty() || source.path.find('\0') != std::string::npos) {
    Fail(ErrorCode::kInvalidArgument, "An adapter in \"lora\" needs the path of a folder or a GGUF file, not ",
         Quoted(source.path), ".");
  }
  if (name && (name->empty() || name->size() > kMaxNameBytes)) {
    Fail(ErrorCode::kInvalidArgument, "An adapter's \"name\" must have from 1 to ", kMaxNameBytes, " bytes.");
  }
  source.name = name.value_or(ModelNameOf(source.path));
  constexpr std::string_view kSuffix = ".gguf";
  if (!name && source.name.size() > kSuffix.size() && source.name.ends_with(kSuffix)) {
    source.name.resize(source.name.size() - kSuffix.size());
  }
  return source;
}

std::vector<AdapterSource> AdapterSource::ParseAll(const Json& option) {
  if (!option.is_array()) return {Parse(option)};
  if (option.AsArray("").size() > kMaxCount) {
    Fail(ErrorCode::kLimit, "\"lora\" has ", Grouped(option.AsArray("").size()), " adapters; the limit is ", kMaxCount,
         ".");
  }
  std::vector<AdapterSource> sources;
  for (const Json& entry : option.AsArray("")) sources.push_back(Parse(entry));
  return sources;
}

struct Adapters::Entry {
  AdapterSource source;
  AdapterFiles files;
  uint64_t fingerprint = 0;

  std::mutex loading;
  bool loaded = false;
  Adapter bound;  // what the back end was given

  uint64_t bytes() const {
    uint64_t total = 0;
    for (const auto& [name, change] : files.changes) total += change.down.stored.size() + change.up.stored.size();
    return total;
  }

  Json Describe() const {
    int64_t rank = 0;
    for (const auto& [name, change] : files.changes) rank = std::max(rank, change.down.rows);
    return Json::Object{{"name", source.name},
                        {"path", source.path},
                        {"scale", source.scale},
                        {"rank", rank},
                        {"matrices", files.changes.size()},
                        {"bytes", bytes()},
                        {"warnings", Json::Array(files.warnings.begin(), files.warnings.end())}};
  }
};

Adapters::Adapters(const std::vector<AdapterSource>& sources, const ModelFiles& files, const Blueprint& blueprint)
    : opened_with_(sources.size()) {
  for (const AdapterSource& source : sources) Add(source, files, blueprint, nullptr, [](const Json&) {});
}

Adapters::~Adapters() = default;

size_t Adapters::size() const {
  const std::lock_guard lock(mutex_);
  return entries_.size();
}

Adapters::Entry& Adapters::at(size_t number) const {
  const std::lock_guard lock(mutex_);
  return *entries_[number];
}

void Adapters::Add(const AdapterSource& source, const ModelFiles& files, const Blueprint& blueprint, Engine* engine,
                   const std::function<void(const Json&)>& describe) {
  const std::lock_guard adding(adding_);
  const size_t number = size();
  if (number == AdapterSource::kMaxCount) {
    Fail(ErrorCode::kLimit, "The model already has ", number,
         " adapters, which is the limit. Open it again with fewer.");
  }
  for (size_t i = 0; i < number; ++i) {
    if (at(i).source.name != source.name) continue;
    Fail(ErrorCode::kInvalidArgument, "Two adapters have the name ", Quoted(source.name), ": ", at(i).source.path,
         " and ", source.path, ". Give one of them another.");
  }
  auto entry = std::make_unique<Entry>();
  entry->source = source;
  entry->files = ReadAdapter(source.path, files, blueprint.checkpoint, MatchesWhole);
  BindToPlan(source.path, entry->files, blueprint);
  entry->fingerprint = FingerprintOfAdapter(source.path, entry->files);
  describe(entry->Describe());
  {
    // Nothing may fail once the back end points to the entry.
    const std::lock_guard lock(mutex_);
    entries_.reserve(number + 1);
  }
  if (engine != nullptr) Load(*entry, static_cast<int32_t>(number), *engine, blueprint);
  const std::lock_guard lock(mutex_);
  entries_.push_back(std::move(entry));
}

std::string Adapters::Names() const {
  std::string names;
  for (const auto& entry : entries_) names += Concat(names.empty() ? "" : ", ", Quoted(entry->source.name));
  return names.empty() ? "none" : names;
}

AdapterChoice Adapters::Choose(const Json& request) const {
  OptionReader reader(request, "The request");
  const Json* name = reader.Take("lora");
  const std::optional<double> scale = reader.Number("lora_scale", -AdapterSource::kMaxScale, AdapterSource::kMaxScale);
  const std::lock_guard lock(mutex_);
  if (name == nullptr && opened_with_ > 1) {
    Fail(ErrorCode::kInvalidArgument, "The model was opened with several adapters, and only one can apply at a time. ",
         "Set a request's \"lora\" to one of their names or to false, or open the model with one. It has ", Names(),
         ".");
  }
  if (name != nullptr ? *name == Json(false) : opened_with_ == 0) {
    if (!scale) return {};
    Fail(ErrorCode::kInvalidArgument,
         "\"lora_scale\" has no adapter to scale. Name one with \"lora\", or leave it out.");
  }
  auto entry = entries_.begin();
  if (name != nullptr) {
    const std::string& wanted = name->AsString("\"lora\", if it is not false,");
    entry = std::ranges::find_if(entries_, [&](const auto& each) { return each->source.name == wanted; });
    if (entry == entries_.end()) {
      Fail(ErrorCode::kInvalidArgument, "The model has no adapter named ", Quoted(wanted), "; it has ", Names(),
           ". A request's \"lora\" names an adapter that the model already has, and is never a path.");
    }
  }
  const auto factor = static_cast<float>(scale.value_or((*entry)->source.scale));
  if (factor == 0) return {};
  return {{static_cast<int32_t>(entry - entries_.begin()), factor}, (*entry)->source.name, (*entry)->fingerprint};
}

void Adapters::Load(Entry& entry, int32_t number, Engine& engine, const Blueprint& blueprint) {
  const std::lock_guard lock(entry.loading);
  if (entry.loaded) return;
  entry.bound = BindToPlan(entry.source.path, entry.files, blueprint);
  engine.RunAlone([&](Executable& executable, BlockPool& /*pool*/, const std::atomic<bool>& /*stop*/) {
    executable.LoadAdapter(number, entry.bound);
  });
  entry.loaded = true;
  EvictAdapter(entry.files);
}

void Adapters::LoadInto(Engine& engine, const Blueprint& blueprint, int32_t number) {
  Load(at(number), number, engine, blueprint);
}

void Adapters::LoadInto(Engine& engine, const Blueprint& blueprint) {
  for (size_t number = 0; number < size(); ++number) LoadInto(engine, blueprint, static_cast<int32_t>(number));
}

Json Adapters::Describe(Json::Array& warnings) const {
  Json::Array list;
  for (size_t number = 0; number < size(); ++number) {
    const Entry& entry = at(number);
    list.push_back(entry.Describe());
    warnings.insert(warnings.end(), entry.files.warnings.begin(), entry.files.warnings.end());
  }
  return list;
}

uint64_t Adapters::bytes() const {
  uint64_t total = 0;
  for (size_t number = 0; number < size(); ++number) total += at(number).bytes();
  return total;
}

}  // namespace lodger
