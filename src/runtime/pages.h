// The state of sequences: pages that are taken as a sequence fills, and shared until one of the sharers writes.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backend/backend.h"

namespace lodger {

// Numbers an executable's pages and counts their users. A page with none is freed at once.
class PagePool {
 public:
  explicit PagePool(Executable& executable) : executable_(executable) {}

  int32_t Allocate();
  int32_t AllocateCopy(int32_t page);
  void Share(int32_t page) noexcept { ++users_[page]; }
  void Release(int32_t page) noexcept;
  bool shared(int32_t page) const { return users_[page] > 1; }

 private:
  Executable& executable_;
  std::vector<int32_t> users_;
};

// What the model remembers of a run of tokens. All that depends on the kind of state lies behind these calls.
class Sequence {
 public:
  explicit Sequence(PagePool& pool) : pool_(&pool) {}
  Sequence(Sequence&& other) noexcept = default;
  Sequence& operator=(Sequence&& other) noexcept;
  ~Sequence();

  std::span<const int32_t> tokens() const { return tokens_; }
  int32_t size() const { return static_cast<int32_t>(tokens_.size()); }

  // How much of `tokens` a fork of this sequence could stand for.
  int32_t ReusablePrefix(std::span<const int32_t> tokens) const;
  // The first `length` tokens as a sequence of their own, on shared pages.
  Sequence Fork(int32_t length) const;
  // Copies whichever pages are shared.
  void Unshare();
  // Forgets all but the first `length` tokens. Their pages stay, to be filled again, until ShrinkToFit.
  void RollBack(int32_t length) noexcept { tokens_.resize(length); }
  void ShrinkToFit() noexcept;

  // Makes room for `tokens`, and gives the run that computes them. If it throws, the sequence is still whole.
  Run Prepare(std::span<const int32_t> tokens, int32_t outputs);
  // Records that the run from Prepare has been executed.
  void Commit(const Run& run) noexcept { tokens_.insert(tokens_.end(), run.tokens.begin(), run.tokens.end()); }

 private:
  void MakeWritable(size_t first_page);
  void KeepPages(size_t count) noexcept;

  PagePool* pool_;
  std::vector<int32_t> tokens_;
  std::vector<int32_t> pages_;
};

}  // namespace lodger
