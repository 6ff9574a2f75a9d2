// How a flag is declared, and the groups of flags that several commands share. CLI11 is slow to compile, so only
// command_line.cpp includes this.
#pragma once

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <functional>

#include "cli/commands.h"
#include "cli/flag_values.h"
#include "common/failure.h"
#include "common/text.h"

namespace lodger::app {

inline constexpr const char* kModelHelp = "A GGUF file, a Hugging Face folder, or a hub name: owner/repo[:QUANT]";
inline constexpr const char* kLoading = "Loading";

using Values = std::vector<std::string>;

// CLI11 gives "{}", "[[aa]]", "++", a command's name and an empty "--flag=" meanings of their own. So a value passes
// through it behind a mark, and comes out as it was typed.
inline constexpr char kMark = '\xff';

inline size_t StartOfValue(const std::string& word) {
  if (!word.starts_with('-')) return 0;
  const size_t equals = word.starts_with("--") ? word.find('=') : std::string::npos;
  return equals == std::string::npos ? equals : equals + 1;
}

inline std::string Marked(std::string word) {
  if (const size_t at = StartOfValue(word); at != std::string::npos) word.insert(at, 1, kMark);
  return word;
}

inline std::string Unmarked(std::string word) {
  if (const size_t at = StartOfValue(word); at < word.size() && word[at] == kMark) word.erase(at, 1);
  return word;
}

// Declares the arguments of one command.
class Syntax {
 public:
  Syntax(CLI::App* app, Arguments& arguments) : app_(app), arguments_(arguments) {}

  CLI::Option* Many(const std::string& name, const char* type, const char* help,
                    const std::function<void(const Values&)>& take) {
    const CLI::callback_t callback = [take](Values values) {
      for (std::string& value : values) value = Unmarked(value);
      take(values);
      return true;
    };
    return app_->add_option(name, callback, help)->type_name(type)->take_all();
  }

  CLI::Option* One(const std::string& name, const char* type, const char* help,
                   const std::function<void(const std::string&)>& take) {
    return Many(name, type, help, [name, take](const Values& values) {
      if (values.size() > 1) throw UsageError(name + " was given more than once.");
      take(values.at(0));
    });
  }

  // An empty path is usually a shell variable that was not set.
  template <class Target>
  CLI::Option* Name(const std::string& name, const char* type, const char* help, Target& target) {
    return One(name, type, help, [name, &target](const std::string& value) {
      if (value.empty()) throw UsageError(name + " is empty.");
      target = value;
    });
  }

  CLI::Option* Text(const std::string& name, const char* type, const char* help, std::optional<std::string>& target) {
    return One(name, type, help, [name, &target](const std::string& value) { target = CheckedText(name, value); });
  }

  // For a number that the command itself uses.
  template <class Target>
  CLI::Option* Within(const std::string& flag, const char* type, const char* help, Target& target, Target least,
                      Target most) {
    return One(flag, type, help, [=, &target](const std::string& value) {
      const double number = std::strtod(NumberOf(flag, value).c_str(), nullptr);
      if (number < least || number > most || static_cast<Target>(number) != number) {
        throw UsageError(flag + " needs a " + (std::is_integral_v<Target> ? "whole " : "") + "number from " +
                         Grouped(least) + " to " + Grouped(most) + ", not " + OneLine(value) + ".");
      }
      target = static_cast<Target>(number);
    });
  }

  // These three pass "--top-k" on to the library as "top_k".
  CLI::Option* Number(const std::string& flag, const char* type, const char* help, JsonObject& options) {
    return One(flag, type, help,
               [flag, &options](const std::string& value) { options.Add(KeyOf(flag), NumberOf(flag, value)); });
  }

  CLI::Option* String(const std::string& flag, const char* type, const char* help, JsonObject& options) {
    return One(flag, type, help, [flag, &options](const std::string& value) {
      options.Add(KeyOf(flag), JsonString(CheckedText(flag, value)));
    });
  }

  CLI::Option* Flag(const std::string& flag, const char* help, JsonObject& options) {
    return app_->add_flag_callback(
                   flag, [flag, &options] { options.Add(KeyOf(flag), "true"); }, help)
        ->disable_flag_override();
  }

  CLI::Option* Flag(const std::string& flag, const char* help, bool& target) {
    return app_->add_flag_callback(flag, [&target] { target = true; }, help)->disable_flag_override();
  }

  void Model() { Name("MODEL", "", kModelHelp, arguments_.model)->required(); }
  void JsonFlag() { Flag("--json", "Print one JSON object", arguments_.json); }

  void Threads() {
    Number("--threads", "N", "Threads to use (default: one for each core)", arguments_.machine)->group(kLoading);
  }

  // The loading options that shape the plan.
  void Planning(const char* context_help = "Tokens of context (default: the trained length, at most 8,192)") {
    String("--device", "NAME", "auto, cpu, vulkan[:N], cuda[:N] or reference", arguments_.machine)->group(kLoading);
    One("--gpu-memory", "SIZE", "The most to take of a GPU, such as 4GB; the CPU runs the rest",
        [&machine = arguments_.machine](const std::string& value) {
          machine.Add("gpu_memory", BytesOf("--gpu-memory", value));
        })
        ->group(kLoading);
    Threads();
    One("--context", "N", context_help, [&context = arguments_.context](const std::string& value) {
      context = NumberOf("--context", value);
    })->group(kLoading);
    Name("--quant", "Q", "Pick this file of a GGUF repository, or quantise while loading", arguments_.quant)
        ->group(kLoading);
    Name("--kv", "TYPE", "How the context is stored: f16 or q8_0", arguments_.kv)->group(kLoading);
  }

  // Only the server has requests that could choose among several.
  void Adapters(bool several = false) {
    const auto take = [several, &lora = arguments_.lora](const Values& words) {
      if (words.size() > 1 && !several) throw UsageError("--lora was given more than once, and only one can apply.");
      for (const std::string& word : words) {
        lora.push_back(NamedPathOf(CheckedText("--lora", word), "--lora needs PATH or NAME=PATH"));
      }
    };
    CLI::Option* lora = several ? Many("--lora", "[NAME=]PATH", "An adapter of the first model; may be repeated", take)
                                : Many("--lora", "PATH", "Apply a LoRA adapter: a PEFT folder or a GGUF file", take);
    One("--lora-scale", "X", "How strongly it acts (default: 1)",
        [&scale = arguments_.lora_scale](const std::string& value) { scale = NumberOf("--lora-scale", value); })
        ->needs(lora->group(kLoading))
        ->group(kLoading);
  }

  void Speculation() {
    CLI::Option* draft =
        Name("--draft", "MODEL", "A small model with the same vocabulary, which guesses ahead", arguments_.draft);
    Name("--draft-quant", "Q", "As --quant, for that model", arguments_.draft_quant)
        ->needs(draft->group(kLoading))
        ->group(kLoading);
    String("--speculate", "auto|off", "Guess tokens ahead; no reply changes on the CPU (default: auto)",
           arguments_.machine)
        ->group(kLoading);
  }

  void Caching() {
    CLI::Option* folder = String("--cache-dir", "DIR", "Where to keep packed weights", arguments_.machine);
    Flag("--no-cache", "Keep no packed weights", arguments_.machine)
        ->excludes(folder->group(kLoading))
        ->group(kLoading);
  }

 private:
  static std::string KeyOf(const std::string& flag) { return Join(Split(flag.substr(2), '-'), "_"); }

  CLI::App* app_;
  Arguments& arguments_;
};

}  // namespace lodger::app
