// What a model is for, and how a model of embeddings or scores turns a text's tokens into one result.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace lodger {

class GgufPairs;
class ModelFiles;

enum class Task : uint8_t { kGenerate, kEmbed, kRerank };
enum class Pooling : uint8_t { kMean, kFirst, kLast };

std::string_view NameOf(Task task);        // "generate", "embed", "rerank"
std::string_view NameOf(Pooling pooling);  // "mean", "first", "last"

// A model that generates has none of the fields after `task`.
struct TaskSettings {
  Task task = Task::kGenerate;
  Pooling pooling = Pooling::kMean;
  bool normalize = false;
  bool lower_case = false;  // on top of whatever the tokenizer does
  bool keeps_end = false;   // truncation drops a text's first tokens, not its last
  int32_t max_tokens = 0;   // of a text, its frame included; 0 if only the context limits it
  std::map<std::string, std::string, std::less<>> prompts;  // by name; each goes before a text
  std::string default_prompt;                               // a key of `prompts`, or empty
  bool operator==(const TaskSettings&) const = default;
};

// From sentence-transformers' files and config.json, or from GGUF's keys and tensors. It does not call ReadCheckpoint.
// Throws kUnsupported, by name, for a pooling, a module, a head or a setting that Lodger lacks.
TaskSettings ReadTaskSettings(const ModelFiles& files);

// Adds the keys from which ReadTaskSettings gives `settings` again. `architecture` is GGUF's name for it.
void AddTaskPairs(const TaskSettings& settings, std::string_view architecture, GgufPairs& pairs);

}  // namespace lodger
