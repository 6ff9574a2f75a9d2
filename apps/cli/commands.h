// The commands, and what the command line gives them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/json.h"

namespace lodger::app {

struct ServeArguments {
  std::string host = "127.0.0.1";
  int port = 8080;
  std::optional<std::string> api_key;
  std::vector<std::string> hosts;
  std::vector<std::string> origins;
  int max_requests = 128;
  double timeout = 1800;      // seconds
  double unload_after = 900;  // seconds; 0 is never
  bool drop_oldest = false;
  std::optional<uint64_t> memory_bytes;
};

struct NamedPath {
  std::string path;
  std::optional<std::string> name;
};

// Options that the library checks are held as its JSON. The command line does not judge their values.
struct Arguments {
  std::string model;
  std::optional<std::string> file;  // the command's own: a request, a text or an output
  bool json = false;

  JsonObject machine;                  // loading options that suit any model: device, threads, cache
  std::optional<std::string> context;  // JSON
  std::optional<std::string> quant;
  std::optional<std::string> kv;
  std::vector<NamedPath> lora;
  std::optional<std::string> lora_scale;  // JSON
  std::optional<std::string> draft;
  std::optional<std::string> draft_quant;

  std::optional<std::string> prompt;  // or the query
  std::vector<std::string> texts;
  std::optional<std::string> system;
  std::optional<std::string> conversation;  // a path
  std::optional<std::string> template_file;
  std::optional<std::string> template_variables;  // JSON
  bool raw = false;
  bool logprobs = false;
  bool think = false;  // whether --think was given
  JsonObject request;  // the options of a reply, a benchmark, or texts to embed or rerank

  std::optional<std::string> schema;  // a path, as the next two are
  std::optional<std::string> grammar;
  std::optional<std::string> tools;
  std::optional<std::string> regex;
  std::optional<std::string> tool_choice;
  bool parse_reply = false;
  bool constrained() const { return schema || grammar || regex; }

  bool special = false;
  bool plan = false;
  bool packed = false;
  std::optional<std::string> against;
  std::vector<std::string> names;

  ServeArguments serve;
};

using Command = void (*)(const Arguments&);

// Gives the command to run, or null if it has printed help or the version. Throws UsageError.
Command ParseCommandLine(const std::vector<std::string>& words, Arguments& arguments);

void RunCommand(const Arguments& arguments);
void ServeCommand(const Arguments& arguments);
void PullCommand(const Arguments& arguments);
void ListCommand(const Arguments& arguments);
void RemoveCommand(const Arguments& arguments);
void TokenizeCommand(const Arguments& arguments);
void DetokenizeCommand(const Arguments& arguments);
void TemplateCommand(const Arguments& arguments);
void EmbedCommand(const Arguments& arguments);
void RerankCommand(const Arguments& arguments);
void InspectCommand(const Arguments& arguments);
void BenchCommand(const Arguments& arguments);
void QuantizeCommand(const Arguments& arguments);
void PerplexityCommand(const Arguments& arguments);
void DoctorCommand(const Arguments& arguments);

}  // namespace lodger::app
