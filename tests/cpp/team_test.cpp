#include "core/team.hpp"

#include <gtest/gtest.h>

#include "skerry/error.hpp"

namespace skerry {
namespace {

TEST(Team, RunsEachTaskOnce) {
  Team team(3);
  for (const Index count : {0, 1, 2, 7, 1000}) {
    std::vector<int> visits(count);
    team.for_each(count, [&](Index index, int) { ++visits[index]; });
    EXPECT_EQ(visits, std::vector<int>(count, 1));
  }
}

TEST(Team, AWorkerThatIsLateJoinsNoRoundThatHasEnded) {
  Team team(16);
  std::vector<Index> visits(5);
  for (Index round = 1; round <= 20000; ++round) {
    team.for_each(5, [&](Index index, int) { ++visits[index]; });
    ASSERT_EQ(visits, std::vector<Index>(5, round));
  }
}

TEST(Team, SumsDoNotDependOnTheThreadCount) {
  const auto term = [](Index index, int) { return Sums{1 / static_cast<double>(index + 1), 1}; };
  EXPECT_EQ(Team(1).sum(5000, term), Team(4).sum(5000, term));
}

TEST(Team, PassesOnAnErrorAndStaysUsable) {
  Team team(2);
  const auto fail_late = [](Index index, int) {
    if (index == 90) throw InputError("task 90");
  };
  EXPECT_THROW(team.for_each(100, fail_late), InputError);
  EXPECT_EQ(team.sum(10, [](Index, int) { return Sums{1, 0}; })[0], 10);
}

}  // namespace
}  // namespace skerry
