// What OpenAI's Responses and Anthropic's Messages share: a reply as a row of blocks, of which one is open at a time.
#pragma once

#include <string>
#include <vector>

#include "server/generation.h"

namespace lodger::app::server {

struct Block {
  enum class Kind { kReasoning, kText, kCall };

  Kind kind;
  std::string text;  // of a call, its arguments
  std::string call_id;
  std::string name;
  std::vector<TokenLogprobs> logprobs;
};

class BlockWriter : public Writer {
 public:
  std::string Add(const Delta& delta) final;
  std::string Finish(const Tally& total) final;

 protected:
  explicit BlockWriter(bool stream) : stream_(stream) {}

  const std::vector<Block>& blocks() const { return blocks_; }
  const Tally& tally() const { return tally_; }

  // A stream's events. The three in the middle are about the last block, which already has `piece`.
  virtual std::string Begin() = 0;
  virtual std::string Open() = 0;
  virtual std::string Append(const Block& piece) = 0;
  virtual std::string Close(bool ends_reply) = 0;
  virtual std::string End() = 0;
  // The response, unless it is streamed.
  virtual std::string Whole() const = 0;

 private:
  std::string Put(const Block& piece);

  bool stream_;
  bool begun_ = false;
  std::vector<Block> blocks_;
  std::vector<TokenLogprobs> held_logprobs_;  // of the tokens since the last text
  Tally tally_;
};

}  // namespace lodger::app::server
