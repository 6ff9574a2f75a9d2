// How much of a prompt may share a step with streams that wait for their next tokens.
//
// Work is estimated from the plan and never timed, so the same requests always make the same steps. Its unit is one
// token of a long prompt going through the layers' weights.
#pragma once

#include <cstdint>

#include "plan/plan.h"

namespace lodger {

class Pace {
 public:
  explicit Pace(const Plan& plan);

  // Of reading its state, for a stream that decodes at this position.
  double StateWork(int32_t position) const;
  // The work on prompts that a step may add to that on its streams.
  double Allowance(int32_t streams, double state_work) const;
  // Of one token of a prompt.
  double TokenWork(int32_t position) const;
  // The tokens that `work` buys, in a step that has `taken` already. There are always a few.
  int32_t Chunk(double work, int32_t position, int32_t taken) const;

  // For StepCost. What an output adds to a token's work.
  double OutputWork() const { return output_token_work_ - 1; }
  // The state that a stream reads at this position, as a share of the weights that it reads.
  double StateShare(int32_t position) const;
  struct Experts {
    double idle_work = 0;   // of those that a token does not use
    double used_share = 1;  // of a layer's
  };
  Experts experts() const { return experts_; }

 private:
  struct PerPosition {
    double full = 0;
    double window = 0;
  };

  double Over(const PerPosition& work, int32_t position) const;

  int32_t window_;
  int32_t max_tokens_;
  double output_token_work_ = 1;  // a token that wants logits goes through more weights
  double least_allowance_ = 0;
  Experts experts_;
  PerPosition attending_;
  PerPosition reading_;
};

}  // namespace lodger
