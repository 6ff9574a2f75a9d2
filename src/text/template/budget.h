// What one rendering may spend. Templates come with downloaded models, so each is treated as hostile.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lodger::jinja {

inline constexpr size_t kMaxSourceBytes = size_t{1} << 20;
inline constexpr size_t kMaxItems = size_t{1} << 20;  // in one list
inline constexpr int64_t kMaxRange = 100'000;         // as in Jinja2's sandbox

// These three bound recursion, and together fit a 256 KiB stack.
inline constexpr int kMaxSyntaxDepth = 100;
inline constexpr int kMaxRunDepth = 400;
inline constexpr int kMaxValueDepth = 160;

struct Limits {
  uint64_t steps = 10'000'000;
  size_t memory_bytes = size_t{256} << 20;  // below 4 GiB, because strings have 32-bit offsets
};

// Must outlive every value made with it. Throws kLimit.
class Budget {
 public:
  explicit Budget(Limits limits = {}) : limits_(limits) {}
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget() = default;

  void Step(uint64_t count = 1) {
    steps_ += count;
    if (steps_ > limits_.steps) FailSteps();
  }
  // The price of copying, comparing or searching text.
  void Scan(size_t bytes) { Step(1 + bytes / 16); }
  // Raises the step limit, so that it can follow the size of the input.
  void Grant(uint64_t steps) { limits_.steps += steps; }

  size_t memory_bytes() const { return memory_bytes_; }

 private:
  friend class Charge;
  [[noreturn]] void FailSteps() const;

  Limits limits_;
  uint64_t steps_ = 0;
  size_t memory_bytes_ = 0;
};

// Memory that counts against a budget for as long as its owner lives.
class Charge {
 public:
  explicit Charge(Budget& budget) : budget_(&budget) {}
  Charge(Charge&& other) noexcept : budget_(other.budget_), bytes_(other.bytes_) { other.bytes_ = 0; }
  Charge(const Charge&) = delete;
  Charge& operator=(const Charge&) = delete;
  Charge& operator=(Charge&&) = delete;
  ~Charge() { budget_->memory_bytes_ -= bytes_; }

  void Add(uint64_t count, uint64_t bytes_each = 1);
  Budget& budget() const { return *budget_; }

 private:
  Budget* budget_;
  size_t bytes_ = 0;
};

void CheckItemCount(uint64_t count);

// Counts one level of recursion for the length of a scope.
class Nesting {
 public:
  Nesting(int& depth, int limit) : depth_(depth) {
    if (depth_ >= limit) FailDepth(limit);
    ++depth_;
  }
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;
  ~Nesting() { --depth_; }

 private:
  [[noreturn]] static void FailDepth(int limit);

  int& depth_;
};

}  // namespace lodger::jinja
