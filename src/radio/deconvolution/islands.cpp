#include "radio/deconvolution/islands.hpp"

#include <cmath>
#include <numeric>

#include "radio/deconvolution/overlaps.hpp"

namespace skerry::radio {
namespace {

constexpr Index most_members = 320;

class Divider {
 public:
  Divider(std::span<const Site> sites, double beam) : sites_(sites), beam_(beam) {}

  /// Each step cuts along x or y, so a group is a rectangle of the sky.
  std::vector<std::vector<Index>> divide() {
    std::vector<Index> order(sites_.size());
    std::iota(order.begin(), order.end(), 0);
    std::vector<std::vector<Index>> groups;
    if (!order.empty()) open_.emplace_back(order);
    while (!open_.empty()) {
      const std::span<Index> members = open_.back();
      open_.pop_back();
      if (cut_at_gaps(members, 0) || cut_at_gaps(members, 1) || cut_if_large(members)) continue;
      std::ranges::sort(groups.emplace_back(members.begin(), members.end()));
    }
    return groups;
  }

 private:
  double place(Index member, int axis) const {
    return axis == 0 ? sites_[member].pixel_x() : sites_[member].pixel_y();
  }
  double radius(Index member) const { return std::max<double>(beam_, 1 << sites_[member].level); }

  bool cut_at_gaps(std::span<Index> members, int axis) {
    std::ranges::sort(members, {}, [&](Index i) { return place(i, axis) - radius(i); });
    std::size_t start = 0;
    double end = -HUGE_VAL;
    for (std::size_t i = 0; i < members.size(); ++i) {
      if (i > 0 && place(members[i], axis) - radius(members[i]) > end) {
        open_.push_back(members.subspan(start, i - start));
        start = i;
      }
      end = std::max(end, place(members[i], axis) + radius(members[i]));
    }
    if (start > 0) open_.push_back(members.subspan(start));
    return start > 0;
  }

  bool cut_if_large(std::span<Index> members) {
    std::array<double, 2> extents;
    for (const int axis : {0, 1}) {
      const auto [low, high] =
          std::ranges::minmax(members, {}, [&](Index i) { return place(i, axis); });
      extents[axis] = place(high, axis) - place(low, axis);
    }
    const int axis = extents[1] > extents[0];
    const int finest = sites_[std::ranges::min(members)].level;
    if (std::ssize(members) <= most_members && extents[axis] <= Overlaps::reach << finest)
      return false;

    std::ranges::sort(members, {}, [&](Index i) { return place(i, axis); });
    constexpr Index tries = 24;
    const double first = place(members[members.size() / 4], axis);
    const double last = place(members[members.size() * 3 / 4], axis);
    const double low = place(members.front(), axis);
    double best_cut = 0;
    double least_cost = HUGE_VAL;
    for (Index i = 0; i <= tries; ++i) {
      const double cut =
          std::clamp(std::floor(first + (last - first) * i / tries), low, low + extents[axis] - 1) +
          0.5;
      double cost = std::abs(2.0 * i / tries - 1);
      for (const Index member : members) {
        cost += std::max(0.0, 1 - std::abs(place(member, axis) - cut) / radius(member));
      }
      if (cost >= least_cost) continue;
      least_cost = cost;
      best_cut = cut;
    }
    const auto before =
        std::ranges::count_if(members, [&](Index i) { return place(i, axis) < best_cut; });
    open_.push_back(members.first(before));
    open_.push_back(members.subspan(before));
    return true;
  }

  std::span<const Site> sites_;
  double beam_;
  std::vector<std::span<Index>> open_;
};

}  // namespace

std::vector<std::vector<Index>> find_islands(std::span<const Site> sites, double beam) {
  return Divider(sites, beam).divide();
}

}  // namespace skerry::radio
