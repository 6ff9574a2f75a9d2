// A request to embed or rerank, checked, tokenised and cut to fit.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "base/progress.h"
#include "formats/model_task.h"
#include "text/tokenizer/tokenizer.h"

namespace lodger {

class PooledTexts {
 public:
  // What the texts need to know of their model. Only the constructor uses it.
  struct Setting {
    const TaskSettings& task;
    const Tokenizer& tokenizer;
    int32_t context;
    int32_t vocabulary;
    const Progress& progress;  // cancels the work between two texts
  };

  // Throws kContextFull for the first text that is too long, unless the request asks to truncate.
  PooledTexts(const Json& request, const Setting& setting);

  size_t size() const { return entries_.size(); }
  bool normalize() const { return normalize_; }
  size_t TokenCount(size_t index) const;
  bool IsTruncated(size_t index) const { return entries_[index].truncated; }
  // What the model reads: the query, if there is one, and the text, in their frame.
  FramedText Framed(size_t index) const;

 private:
  class Reader;

  struct Entry {
    size_t end = 0;  // of its ids
    uint32_t query_tokens = 0;
    bool truncated = false;
  };

  std::span<const int32_t> IdsOf(size_t index) const;
  std::span<const int32_t> Kept(std::span<const int32_t> ids, size_t count) const;

  Framing framing_;
  bool is_pair_ = false;
  bool keeps_end_ = false;
  bool normalize_ = false;
  std::vector<int32_t> query_;  // once for all the texts
  std::vector<int32_t> ids_;
  std::vector<Entry> entries_;
};

}  // namespace lodger
