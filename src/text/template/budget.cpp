#include "text/template/budget.h"

#include "base/error.h"

namespace lodger::jinja {

void Budget::FailSteps() const {
  Fail(ErrorCode::kLimit, "it has not finished within the limit of ", Grouped(limits_.steps), " steps.");
}

void Charge::Add(uint64_t count, uint64_t bytes_each) {
  const size_t limit = budget_->limits_.memory_bytes;
  uint64_t bytes = 0;
  if (__builtin_mul_overflow(count, bytes_each, &bytes) || bytes > limit - budget_->memory_bytes_) {
    Fail(ErrorCode::kLimit, "it needs more than the limit of ", Grouped(limit), " bytes of memory.");
  }
  bytes_ += bytes;
  budget_->memory_bytes_ += bytes;
}

void CheckItemCount(uint64_t count) {
  if (count > kMaxItems) Fail(ErrorCode::kLimit, "a list is longer than the limit of ", Grouped(kMaxItems), " items.");
}

void Nesting::FailDepth(int limit) {
  Fail(ErrorCode::kLimit, "blocks, expressions or calls nest deeper than the limit of ", limit, " levels.");
}

}  // namespace lodger::jinja
