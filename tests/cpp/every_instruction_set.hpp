#pragma once

#include <gtest/gtest.h>

#include "skerry/execution.hpp"

namespace skerry {

/// A fixture whose tests run once on each instruction set that the machine has.
class EveryInstructionSet : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { use_instruction_set(GetParam()); }
  void TearDown() override { use_instruction_set(instruction_sets().front()); }
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define SKERRY_TEST_SUITE(Name)                                           \
  class Name : public EveryInstructionSet {};                             \
  INSTANTIATE_TEST_SUITE_P(, Name, testing::ValuesIn(instruction_sets()), \
                           [](const auto& target) { return target.param; })
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace skerry
