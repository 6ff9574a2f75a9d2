// Each test has a driver of its own, and must end with the misuses that it expects.
#pragma once

#include <cuda.h>
#include <gtest/gtest.h>

#include <string>

#include "cuda/driver/stand_in.h"

namespace lodger::testing {

#define EXPECT_CUDA(call) EXPECT_EQ(call, CUDA_SUCCESS)

class WithStandIn : public ::testing::Test {
 protected:
  void SetUp() override { StandInRestart(); }
  void TearDown() override {
    EXPECT_EQ(Counts().misuses, misuses_);
    StandInRestart();
  }

  static StandInCounts Counts() {
    StandInCounts counts;
    StandInCount(&counts);
    return counts;
  }

  static void Set(const char* name, int64_t value) { StandInSet(name, std::to_string(value).c_str()); }

  int64_t misuses_ = 0;
};

}  // namespace lodger::testing
