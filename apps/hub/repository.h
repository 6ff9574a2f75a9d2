// What a repository holds, and which of its files make a model.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lodger::app::hub {

struct Name {
  std::string repository;  // "owner/repo"
  std::string quant;       // may be empty

  std::string Text() const { return quant.empty() ? repository : repository + ":" + quant; }
};

// Nothing unless `text` has the form owner/repo[:QUANT].
std::optional<Name> ParseName(std::string_view text);

struct RepositoryFile {
  std::string path;
  uint64_t size = 0;
  std::string blob_id;     // Git's SHA-1
  std::string lfs_sha256;  // empty unless the file is in Git LFS

  // The hash of the contents, which names the file in the cache.
  const std::string& hash() const { return lfs_sha256.empty() ? blob_id : lfs_sha256; }
};

using Listing = std::vector<RepositoryFile>;

bool IsHash(std::string_view text, size_t digits);
// Whether the path stays inside its folder, on every system.
bool IsSafePath(std::string_view path);

// Whether it is one of sentence-transformers' settings, which make a model one of embeddings and say how it pools.
bool IsTaskFile(std::string_view path);
bool IsTokenizerFile(std::string_view path);

// One model among a repository's GGUF files.
struct GgufModel {
  std::string stem;   // the path, without its part number and ending
  std::string quant;  // the shortest QUANT that picks it
  Listing parts;      // in order
  bool whole = false;
};

std::vector<GgufModel> GgufModels(const Listing& listing);
std::vector<GgufModel> MatchingModels(const std::vector<GgufModel>& models, std::string_view quant);

enum class Need {
  kText,         // the tokenizer, template and settings
  kWeights,      // everything that it takes to run
  kUnquantised,  // the same, but a GGUF repository's default is its unquantised file
};

struct Selection {
  Listing files;     // the one that makes the model look present comes last
  std::string gguf;  // the file to open; empty for a folder
};

// Gives the contents of a small file of the repository.
using FileReader = std::function<std::string(const RepositoryFile&)>;

// Throws Failure, with the choices that there are. Where `listing` is only the part of the repository that is on disk,
// `partial` stops it from taking the only GGUF file there for the only one that exists.
Selection Select(const Listing& listing, bool partial, const Name& name, Need need, const FileReader& read);

}  // namespace lodger::app::hub
