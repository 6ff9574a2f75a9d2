// Models by their names on the Hugging Face hub.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "hub/repository.h"

namespace lodger::app::hub {

struct LocalModel {
  std::string path;
  bool is_gguf = false;
};

// Looks only in the cache.
std::optional<LocalModel> FindCached(const Name& name, Need need);

// Called once it is known which kind of model the name stands for, and before its weights are downloaded.
using Approval = std::function<void(bool is_gguf)>;

// Called next, if the weights are safetensors, with a folder that holds only the model's config.json and task files,
// and again when its tokenizer has been added.
using ConfigCheck = std::function<void(const std::string& folder)>;

// Downloads what the latest commit has and the cache lacks. With `verify`, also replaces cached files that are damaged.
LocalModel Pull(const Name& name, Need need, bool verify, const Approval& approve, const ConfigCheck& check = {});

// Takes the model from the cache if it is there, without touching the network, and pulls it if not.
LocalModel Fetch(const Name& name, Need need, const Approval& approve, const ConfigCheck& check);

struct CacheEntry {
  std::string name;
  std::string format;  // "gguf" or "safetensors"; empty if there are no such weights, or not all of them
  uint64_t bytes = 0;
  std::string path;
};

std::vector<CacheEntry> ListCache();

// Throws Failure unless RemoveFromCache would find just what the name means.
void RequireInCache(const Name& name);

// Removes a repository, or one quantisation of it, and gives the bytes freed.
uint64_t RemoveFromCache(const Name& name);

}  // namespace lodger::app::hub
