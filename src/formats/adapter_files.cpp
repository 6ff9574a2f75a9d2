#include "formats/adapter_files.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "formats/adapter_fit.h"
#include "formats/diagnosis.h"
#include "formats/folder_model.h"
#include "formats/gguf_file.h"
#include "formats/peft_config.h"
#include "formats/safetensors.h"
#include "formats/tensor_names.h"

namespace lodger {
namespace {

constexpr std::string_view kPeftConfig = "adapter_config.json";
constexpr std::string_view kPeftWeights = "adapter_model.safetensors";

// The two matrices of each module.
class MatrixPairs {
 public:
  MatrixPairs(const std::string& path, const AdapterFit& fit) : path_(path), fit_(fit) {}

  void Add(std::string_view module, bool is_up, const StoredTensor& tensor) {
    const StoredTensor*& place = pairs_[std::string(module)][is_up ? 1 : 0];
    if (place != nullptr) {
      FailDamaged(path_, Concat("it holds both ", Quoted(place->name), " and ", Quoted(tensor.name)));
    }
    place = &tensor;
  }

  // scale_of(module, rank) gives a number.
  template <class ScaleOf>
  void FitInto(AdapterFiles& adapter, ScaleOf scale_of) const {
    for (const auto& [module, pair] : pairs_) {
      const Tensor* weight = fit_.Find(module);
      if (weight == nullptr) continue;
      // A tied table is also the model's last matrix, which an adapter may change.
      if (weight->name == "token_embd.weight" && !module.ends_with("lm_head") && module != "output") {
        FailToApply(path_, Concat("changes the embeddings ", Quoted(module)));
      }
      MatrixChange change = fit_.Fit(module, *weight, pair[0], pair[1]);
      const double scale = scale_of(module, change.down.rows);
      if (!(std::fabs(scale) <= std::numeric_limits<float>::max())) {
        FailDamaged(path_, Concat("its alpha gives ", Quoted(module), " a scale of ", scale));
      }
      change.scale = static_cast<float>(scale);
      if (!adapter.changes.emplace(weight->name, std::move(change)).second) {
        FailDamaged(path_, Concat(Quoted(module), " appears under two names"));
      }
    }
    if (!adapter.changes.empty()) return;
    Fail(ErrorCode::kBadModel, path_, " changes no weight that this model uses for text, so it would have no effect.");
  }

 private:
  const std::string& path_;
  const AdapterFit& fit_;
  std::map<std::string, std::array<const StoredTensor*, 2>> pairs_;
};

[[noreturn]] void FailNotAnAdapter(const std::string& path, std::string_view what) {
  Fail(ErrorCode::kBadModel, path, " is ", what, ", not a LoRA adapter. Give a folder with ", kPeftConfig, " and ",
       kPeftWeights, ", or a GGUF file from convert_lora_to_gguf.py.");
}

void CheckGgufAdapter(const GgufMetadata& metadata, const Architecture& architecture) {
  const std::string& path = metadata.path();
  if (const std::string_view type = metadata.String("general.type").value_or("model"); type != "adapter") {
    FailNotAnAdapter(path, type == "model" ? "a model" : Concat("a file of the type ", Quoted(type)));
  }
  if (const std::string_view type = metadata.String("adapter.type").value_or(""); type != "lora") {
    FailToApply(path, Concat("has the adapter.type ", Quoted(type)));
  }
  if (metadata.Has("adapter.alora.invocation_tokens")) FailToApply(path, "sets adapter.alora.invocation_tokens");
  const std::string_view name = metadata.String("general.architecture").value_or("");
  if (name.empty()) FailDamaged(path, "it does not give general.architecture");
  if (name != architecture.gguf_name && name != architecture.gguf_alias) {
    FailForAnotherBase(
        path, Concat("its architecture is ", Quoted(name), ", but the model's is ", Quoted(architecture.gguf_name)));
  }
}

AdapterFiles ReadGgufAdapter(const std::string& path, const Checkpoint& base) {
  if (path.ends_with(".safetensors") || FileNameOf(path) == kPeftConfig) FailNotAnAdapter(path, "one file of a folder");
  const GgufFile file = ReadGgufFile(std::make_shared<MappedFile>(path));
  const AdapterFit fit(path, Naming::kGguf, base);
  CheckGgufAdapter(file.metadata, fit.architecture());
  CheckDistinct(file.tensors);
  constexpr std::string_view kDown = ".weight.lora_a";
  constexpr std::string_view kUp = ".weight.lora_b";
  MatrixPairs pairs(path, fit);
  for (const StoredTensor& tensor : file.tensors) {
    const std::string_view name = tensor.name;
    if (!name.ends_with(kDown) && !name.ends_with(kUp)) FailToApply(path, Concat("holds the tensor ", Quoted(name)));
    pairs.Add(name.substr(0, name.size() - kUp.size()), name.ends_with(kUp), tensor);
  }
  // As in llama.cpp, no alpha means a scale of 1.
  const double alpha = file.metadata.Real("adapter.lora.alpha").value_or(0);
  AdapterFiles adapter;
  pairs.FitInto(adapter,
                [&](std::string_view, int64_t rank) { return alpha != 0 ? alpha / static_cast<double>(rank) : 1; });
  return adapter;
}

void RequirePeftFiles(const std::string& path) {
  const std::vector<std::string> names = ListFolder(path);
  const auto has = [&](std::string_view name) { return std::ranges::count(names, name) > 0; };
  if (!has(kPeftConfig)) {
    if (has(kPeftWeights)) Fail(ErrorCode::kNotFound, path, " has no ", kPeftConfig, ". Download the whole adapter.");
    FailNotAnAdapter(path, has("config.json") ? "a model" : "a folder with no adapter_config.json");
  }
  if (has(kPeftWeights)) return;
  if (has("adapter_model.bin")) {
    Fail(ErrorCode::kUnsupported, path, " has its weights only as a PyTorch pickle, adapter_model.bin, which Lodger ",
         "does not read. Load the adapter with PEFT and save it again, which writes safetensors.");
  }
  Fail(ErrorCode::kNotFound, path, " has no ", kPeftWeights,
       has("adapters.safetensors") ? ": it is MLX's, not PEFT's" : "", ". Give a whole PEFT adapter.");
}

// PEFT wraps the model twice, and torch.compile once more.
std::string_view WithoutPeftWrappers(std::string_view name) {
  for (const std::string_view wrapper : {"_orig_mod.", "base_model.model.", "_orig_mod."}) {
    if (name.starts_with(wrapper)) name.remove_prefix(wrapper.size());
  }
  return name;
}

// PEFT saves the embeddings and the output matrix whole if either is a target, though it has trained neither.
void CheckWholeTensor(const std::string& path, const AdapterFit& fit, const PeftConfig& config,
                      const StoredTensor& tensor) {
  std::string_view module = WithoutPeftWrappers(tensor.name);
  for (const std::string_view suffix : {".weight", ".base_layer"}) {
    if (module.ends_with(suffix)) module.remove_suffix(suffix.size());
  }
  if (config.SavesModules()) FailToApply(path, Concat("sets modules_to_save and holds all of ", Quoted(tensor.name)));
  if (!module.ends_with("lm_head") && !module.ends_with("embed_tokens")) {
    FailToApply(path, Concat(module.find("lora_embedding_") != std::string_view::npos ? "changes the embeddings with "
                                                                                      : "holds the tensor ",
                             Quoted(tensor.name)));
  }
  if (const Tensor* weight = fit.Find(module)) fit.RequireCopy(tensor, *weight);
}

AdapterFiles ReadPeftAdapter(const std::string& path, const ModelFiles& model, const Checkpoint& base,
                             WholeMatch matches) {
  RequirePeftFiles(path);
  const FolderModel folder(path, FolderModel::Unchecked());
  const std::string source = JoinPath(path, kPeftConfig);
  AdapterFiles adapter;
  const PeftConfig config = BlamingFile(
      source, [&] { return PeftConfig(folder.ReadJson(std::string(kPeftConfig)), source, matches, adapter.warnings); });
  const std::vector<StoredTensor> tensors = ReadSafetensors(JoinPath(path, kPeftWeights));
  CheckDistinct(tensors);
  const AdapterFit fit(path, Naming::kFolder, base);
  MatrixPairs pairs(path, fit);
  for (const StoredTensor& tensor : tensors) {
    // PEFT's own name for the adapter, such as "default", may stand before ".weight".
    const std::string_view name = WithoutPeftWrappers(tensor.name);
    const size_t at = std::min(name.find(".lora_A."), name.find(".lora_B."));
    if (at != std::string_view::npos && name.ends_with(".weight")) {
      pairs.Add(name.substr(0, at), name.substr(at).starts_with(".lora_B."), tensor);
    } else if (!IsBesideTheText(fit.architecture(), name, Naming::kFolder)) {
      CheckWholeTensor(path, fit, config, tensor);
    }
  }
  BlamingFile(source, [&] {
    pairs.FitInto(adapter, [&](std::string_view module, int64_t rank) { return config.ScaleOf(module, rank); });
    if (config.CoversAllLayers()) fit.RequireLastLayers(adapter);
  });
  if (const auto templates = folder.ChatTemplates(); !templates.empty() && templates != model.ChatTemplates()) {
    adapter.warnings.push_back(Concat(path, " has a chat template unlike the model's, and Lodger uses the model's. ",
                                      "To use the adapter's, give it as a request's \"chat_template\"."));
  }
  return adapter;
}

}  // namespace

void FailForAnotherBase(std::string_view path, std::string_view why) {
  Fail(ErrorCode::kBadModel, "The adapter ", path, " was made for another base model: ", why,
       ". Use it with the model that it was trained on.");
}

void FailToApply(std::string_view path, std::string_view what) {
  Fail(ErrorCode::kUnsupported, path, " ", what,
       ", which Lodger does not apply. It applies plain LoRA to linear layers; ",
       "merge this adapter into its base model instead.");
}

AdapterFiles ReadAdapter(const std::string& path, const ModelFiles& model, const Checkpoint& base, WholeMatch matches) {
  const std::optional<FileStatus> status = StatusOf(path);
  if (!status) Fail(ErrorCode::kNotFound, "There is no file or folder at ", path, ". Check the adapter's path.");
  return status->kind == FileStatus::Kind::kFolder ? ReadPeftAdapter(path, model, base, matches)
                                                   : ReadGgufAdapter(path, base);
}

}  // namespace lodger
