#include "every_instruction_set.hpp"
#include "gridding_case.hpp"

namespace skerry::radio {
namespace {

SKERRY_TEST_SUITE(Gridding);

TEST_P(Gridding, MeetsItsAccuracyAndIsAdjoint) { check_against_direct_sums({.threads = 2}); }

}  // namespace
}  // namespace skerry::radio
