#include <algorithm>
#include <cmath>
#include <utility>

#include "genome/shares.hpp"

namespace skerry::genome {
namespace {

/// The reads that look like each other and unlike the genome: two-means along the excess of the
/// suspects, with the genome's own mean held at 0. At first every read is a suspect.
/// They are taken out of `reads`.
Pool take_strangers(const PoolModel& model, Reads& reads, Pool suspects) {
  std::vector<bool> is_suspect(reads.size(), true);
  for (int round = 0; round < 4 && suspects.kmers > 0; ++round) {
    const PoolModel::Fit fit = model.fit(suspects);
    std::vector<double> places(reads.size());
    for (std::size_t i = 0; i < reads.size(); ++i) {
      places[i] = sum_along(reads[i], fit.excess) / static_cast<double>(reads[i].size()) -
                  (is_suspect[i] ? fit.self_excess : 0);
    }
    // The cut that takes the most from the summed squares of the places.
    std::vector<double> sorted = places;
    std::ranges::sort(sorted, std::greater());
    double cut = HUGE_VAL;
    double sum = 0;
    double best_gain = 0;
    for (std::size_t i = 0; i < sorted.size() && sorted[i] > 0; ++i) {
      sum += sorted[i];
      const double gain = sum * sum / static_cast<double>(i + 1);
      if (gain <= best_gain) continue;
      best_gain = gain;
      cut = sorted[i];
    }
    suspects = {};
    for (std::size_t i = 0; i < reads.size(); ++i) {
      is_suspect[i] = places[i] >= cut;
      if (is_suspect[i]) suspects.add(reads[i]);
    }
  }
  Reads others;
  for (std::size_t i = 0; i < reads.size(); ++i) {
    if (!is_suspect[i]) others.push_back(reads[i]);
  }
  reads = std::move(others);
  return suspects;
}

}  // namespace

bool are_strays(const Spectrum& profile, const Reads& reads, const Spectrum& lender_profile,
                const Reads& lender_reads) {
  const Spectrum towards = PoolModel({lender_profile}).fit({profile, 1}).excess;
  const auto lean = [&](const Reads& some) {
    double sum = 0;
    for (const std::string_view read : some) sum += sum_along(read, towards);
    return sum;
  };
  // Losing its strays leaves the lender leaning away from the genome as far as they lean to it.
  return lean(lender_reads) < -0.5 * std::abs(lean(reads));
}

Species own_share(int genome, const Spectrum& profile, Reads reads, double share) {
  const PoolModel model({profile});
  Pool pool = pool_of(reads);
  const double share_of_kmer = share / pool.kmers;
  PoolModel::Fit fit = model.fit(pool);
  Species best = {genome, fits(fit) ? share : 0, fit.misfit};
  double lost = 0;
  // One odd read can hide a whole species behind it, so strangers are taken out group by group.
  for (int group = 0; group < 3; ++group) {
    const Pool strangers = take_strangers(model, reads, pool);
    if (strangers.kmers == 0 || reads.empty()) break;
    const double part = strangers.kmers / pool.kmers;
    const double apart = model.fit(strangers).misfit;
    pool = pool.without(strangers);
    const PoolModel::Fit before = std::exchange(fit, model.fit(pool));
    if (apart < most_misfit || apart < 4 * fit.misfit) break;
    // Every genome has islands and plasmids. Without a part of its own, a genome fits no better.
    const bool is_small = strangers.kmers * share_of_kmer < 0.05;
    const bool is_foreign =
        before.misfit - fit.misfit - 1.5 * fit.noise > 0.45 * part * part * apart;
    if (!fits(before) || (is_foreign && !is_small)) {
      lost += strangers.kmers * share_of_kmer;
      // The best part of another species fits better than the whole, so a small part must fit well.
      if (fits(fit, most_misfit * (1 - 0.8 * lost / share)))
        best = {genome, share - lost, fit.misfit};
    } else if (!is_small) {
      break;
    }
  }
  return best;
}

}  // namespace skerry::genome
