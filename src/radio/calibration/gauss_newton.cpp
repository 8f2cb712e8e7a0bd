#include "radio/calibration/gauss_newton.hpp"

#include <bitset>
#include <cmath>
#include <numeric>

#include "radio/jones.hpp"

namespace skerry::radio {
namespace {

/// Below this share of the data, a misfit is rounding.
constexpr double least_misfit = 1e-7;

/// Finds the antennas that baselines tie together. Amplitudes also need a loop of odd length.
class Network {
 public:
  explicit Network(Index antennas) : nodes_(antennas) {
    for (Index i = 0; i < antennas; ++i) nodes_[i].parent = i;
  }

  void join(Index p, Index q) {
    const auto [a, a_side] = root(p);
    const auto [b, b_side] = root(q);
    if (a == b) {
      nodes_[a].has_odd_loop |= a_side == b_side;
    } else {
      nodes_[b].parent = a;
      nodes_[b].opposite = a_side == b_side;
      nodes_[a].size += nodes_[b].size;
      nodes_[a].has_odd_loop |= nodes_[b].has_odd_loop;
    }
  }

  /// Only the largest group is solved, as the phases of any other are unrelated to it.
  std::vector<char> determined(bool phase_only) const {
    const auto largest = std::ranges::max_element(nodes_, {}, &Node::size);
    std::vector<char> result(nodes_.size());
    if (largest->size == 1 || !(phase_only || largest->has_odd_loop)) return result;
    for (Index i = 0; i < std::ssize(nodes_); ++i)
      result[i] = root(i).first == largest - nodes_.begin();
    return result;
  }

 private:
  struct Node {
    Index parent = 0, size = 1;
    bool opposite = false, has_odd_loop = false;
  };

  std::pair<Index, bool> root(Index i) const {
    bool side = false;
    for (; nodes_[i].parent != i; i = nodes_[i].parent) side ^= nodes_[i].opposite;
    return {i, side};
  }

  std::vector<Node> nodes_;
};

/// Takes term k out of the sums of the `kept` terms, which ascend, as if its factor were free.
void eliminate(Lanes* sums, Index k, std::span<const Index> kept) {
  // Where a baseline cannot tell the directions apart, this keeps the pivot from 0.
  constexpr float floor = 0.003F;
  const Lanes pivot = sums[SumLayout::entry(k, k)];
  for (const Index j : kept) {
    for (const Index i : kept) {
      if (i > j) break;
      const Lanes* a = sums + SumLayout::entry(std::min(i, k), std::max(i, k));
      const Lanes* b = sums + SumLayout::entry(std::min(j, k), std::max(j, k));
      const float a_sign = i < k ? 1 : -1, b_sign = k < j ? 1 : -1;
      Lanes re = sums[SumLayout::entry(i, j)], im = sums[SumLayout::entry(i, j) + 1];
      for (Index lane = 0; lane < lanes; ++lane) {
        const float scale = 1 / (std::abs(pivot[lane]) + floor);
        const float a_im = a_sign * a[1][lane], b_im = b_sign * b[1][lane];
        re[lane] -= scale * (a[0][lane] * b[0][lane] - a_im * b_im);
        im[lane] -= scale * (a[0][lane] * b_im + a_im * b[0][lane]);
      }
      sums[SumLayout::entry(i, j)] = re;
      sums[SumLayout::entry(i, j) + 1] = im;
    }
  }
}

/// Sums with no terms between directions. Each direction is cleared of the others on every
/// baseline, unless they are too many for that to be cheap.
std::vector<Lanes> separate_directions(const SumLayout& layout, const std::vector<Lanes>& sums) {
  const Index terms = layout.terms(), own = terms / layout.directions, count = layout.per_hand();
  std::vector<Lanes> result(sums.size()), work(count);
  std::vector<Index> kept;
  for (std::size_t start = 0; start < sums.size(); start += count) {
    for (Index first = 0; first < terms; first += own) {
      const Lanes* from = &sums[start];
      if (terms <= 12) {
        std::copy_n(from, count, work.begin());
        from = work.data();
        kept.resize(terms + 1);
        std::iota(kept.begin(), kept.end(), 0);
        for (Index k = 0; k < terms; ++k) {
          if (k >= first && k < first + own) continue;
          std::erase(kept, k);
          eliminate(work.data(), k, kept);
        }
      }
      for (Index k = first; k < first + own; ++k) {
        for (Index l = k; l <= terms; l = l + 1 == first + own ? terms : l + 1)
          std::copy_n(from + SumLayout::entry(k, l), 2, &result[start + SumLayout::entry(k, l)]);
      }
    }
  }
  return result;
}

class BatchSolver {
 public:
  BatchSolver(const SumLayout& layout, bool phase_only)
      : layout_(layout), batch_{layout, phase_only} {}

  void solve(std::span<const Cell> cells, Index max_sweeps, Solution* solutions) {
    load(cells);
    Lanes sizes;
    for (Index lane = 0; lane < lanes; ++lane) sizes[lane] = 1 / gain_scales_[lane];
    const auto before = kernels_.assess(batch_, identity(sizes).data());
    sizes.fill(1);
    batch_.gains = identity(sizes);
    if (layout_.directions > 1) choose_start();
    const Index sweeps = iterate(max_sweeps);
    const auto after = kernels_.assess(batch_, batch_.gains.data());
    const auto scaled = batch_.phase_only ? fit_with_free_size(after) : after;
    measured_.resize(batch_.gains.size());
    kernels_.measure(batch_, measured_.data());
    for (Index lane = 0; lane < std::ssize(cells); ++lane) {
      const double unit = data_scales_[lane];
      Solution& solution = solutions[lane] = {cells[lane].time, cells[lane].column};
      solution.sweeps = sweeps;
      solution.converged = is_settled(lane, scaled, 1000);
      solution.misfit = {unit * before.misfit[lane],
                         unit * std::max(0.0F, after.misfit[lane]),
                         unit * std::max(0.0F, scaled.misfit[lane]),
                         data_[lane],
                         counts_[lane],
                         counts_[lane]};
      extract(cells[lane], lane, solution);
    }
  }

 private:
  /// Scales each cell's model and data to a size near 1, which keeps float32 in its range.
  void load(std::span<const Cell> cells) {
    const Index count = layout_.per_hand(), terms = layout_.terms();
    const Index size = layout_.baselines() * layout_.per_baseline();
    batch_.sums.resize(size);
    batch_.used.assign(layout_.baselines(), 0);
    const auto blocks = static_cast<double>(layout_.baselines() * layout_.hands);
    std::vector<Lanes> factors(count);
    std::array<const float*, lanes> from;
    for (Index lane = 0; lane < lanes; ++lane) {
      from[lane] = cells[std::min(lane, std::ssize(cells) - 1)].sums.data();
      double model = 0, data = 0, used = 0;
      for (Index baseline = 0, i = 0; baseline < layout_.baselines(); ++baseline) {
        for (Index hand = 0; hand < layout_.hands; ++hand, i += count) {
          const float* sums = from[lane] + i;
          for (Index k = 0; k < terms; ++k) model += sums[SumLayout::entry(k, k)];
          data += sums[count - 2];
          used += sums[count - 1];
          batch_.used[baseline] |= sums[count - 1] > 0;
        }
      }
      data_[lane] = data;
      counts_[lane] = used;
      model = model > 0 ? model / blocks : 1;
      data = data > 0 && !batch_.phase_only ? data / blocks : model;
      data_scales_[lane] = data;
      gain_scales_[lane] = static_cast<float>(std::pow(data / model, 0.25));
      for (Index i = 0; i < count; ++i) {
        const double unit = i < SumLayout::entry(0, terms) ? model
                            : i < count - 2                ? std::sqrt(model * data)
                                                           : data;
        factors[i][lane] = static_cast<float>(1 / unit);
      }
    }
    for (Index first = 0; first < size; first += count) {
      for (Index lane = 0; lane < lanes; ++lane) {
        for (Index i = 0; i < count; ++i)
          batch_.sums[first + i][lane] = from[lane][first + i] * factors[i][lane];
      }
    }
  }

  std::vector<Lanes> identity(const Lanes& sizes) const {
    const Index count = layout_.unknowns(), feeds = layout_.feeds();
    std::vector<Lanes> gains(2 * layout_.antennas * feeds * count);
    for (Index row = 0; row < layout_.antennas * feeds; ++row) {
      for (Index i = row % layout_.side(); i < count; i += layout_.side())
        gains[2 * (row * count + i)] = sizes;
    }
    return gains;
  }

  /// Far from unit gains, several directions have false minima. Solving each direction apart has
  /// none, but is poor where they are close, so each lane takes the better of the two starts.
  void choose_start() {
    const auto run = [&](Batch& batch, Index sweeps) {
      for (Index sweep = 0; sweep < sweeps; ++sweep) kernels_.sweep(batch, step_, size_);
    };
    Batch apart = {layout_, batch_.phase_only, separate_directions(layout_, batch_.sums),
                   batch_.used, batch_.gains};
    run(apart, 6);
    run(batch_, 4);
    const Lanes joint_misfit = kernels_.assess(batch_, batch_.gains.data()).misfit;
    const std::vector<Lanes> joint = std::exchange(batch_.gains, apart.gains);
    run(batch_, 2);
    const Lanes misfit = kernels_.assess(batch_, batch_.gains.data()).misfit;
    for (std::size_t i = 0; i < joint.size(); ++i) {
      for (Index lane = 0; lane < lanes; ++lane) {
        if (!(misfit[lane] < joint_misfit[lane])) batch_.gains[i][lane] = joint[i][lane];
      }
    }
  }

  /// Whether the last step was under a hundredth of the noise, or near rounding.
  bool is_settled(Index lane, const CalibrationKernels::Fit& fit, double slack) const {
    const double noise = std::max(0.0F, fit.misfit[lane]) / std::max(1.0, counts_[lane]);
    return step_[lane] <= slack * (1e-4 * noise + 1e-12 * size_[lane]);
  }

  /// A lane keeps the gains with which it first settles, so its neighbours cannot change them.
  Index iterate(Index max_sweeps) {
    constexpr Index plain_sweeps = 10, assess_every = 6;
    CalibrationKernels::Fit fit = {};
    std::vector<Lanes> previous, start;
    std::vector<Lanes> kept(batch_.gains.size());
    Lanes runs = {}, kept_step = {}, kept_size = {};
    std::bitset<lanes> done;
    for (Index sweep = 1;; ++sweep) {
      start = batch_.gains;
      kernels_.sweep(batch_, step_, size_);
      if (sweep % assess_every == 0) {
        fit = kernels_.assess(batch_, batch_.gains.data());
        if (batch_.phase_only) fit = fit_with_free_size(fit);
      }
      for (Index lane = 0; lane < lanes; ++lane) {
        if (done[lane] || !(is_settled(lane, fit, 1) || sweep >= max_sweeps)) continue;
        done[lane] = true;
        for (std::size_t i = 0; i < kept.size(); ++i) kept[i][lane] = batch_.gains[i][lane];
        kept_step[lane] = step_[lane];
        kept_size[lane] = size_[lane];
      }
      if (done.all()) {
        batch_.gains = std::move(kept);
        step_ = kept_step;
        size_ = kept_size;
        return sweep;
      }
      if (sweep == plain_sweeps) previous = batch_.gains;
      if (sweep > plain_sweeps) add_momentum(start, previous, runs);
    }
  }

  /// Nesterov's, restarted when a step turns back. Close directions and weak polarisation leave
  /// modes that the blocks alone are slow to find.
  void add_momentum(const std::vector<Lanes>& start, std::vector<Lanes>& previous, Lanes& runs) {
    std::vector<Lanes>& gains = batch_.gains;
    Lanes agreement = {}, momentum;
    for (std::size_t i = 0; i < gains.size(); ++i) {
      for (Index lane = 0; lane < lanes; ++lane)
        agreement[lane] += (gains[i][lane] - start[i][lane]) * (gains[i][lane] - previous[i][lane]);
    }
    for (Index lane = 0; lane < lanes; ++lane) {
      runs[lane] = agreement[lane] > 0 ? runs[lane] + 1 : 0;
      momentum[lane] = runs[lane] / (runs[lane] + 3);
    }
    for (std::size_t i = 0; i < gains.size(); ++i) {
      const Lanes now = gains[i];
      for (Index lane = 0; lane < lanes; ++lane)
        gains[i][lane] += momentum[lane] * (now[lane] - previous[i][lane]);
      previous[i] = now;
    }
  }

  /// Data on another scale than the model do not make their phases any less certain.
  CalibrationKernels::Fit fit_with_free_size(const CalibrationKernels::Fit& fit) const {
    Lanes sizes;
    for (Index lane = 0; lane < lanes; ++lane)
      sizes[lane] = fit.overlap[lane] > 0 ? std::sqrt(fit.overlap[lane] / fit.model[lane]) : 0;
    std::vector<Lanes> gains = batch_.gains;
    for (Lanes& gain : gains) {
      for (Index lane = 0; lane < lanes; ++lane) gain[lane] *= sizes[lane];
    }
    return kernels_.assess(batch_, gains.data());
  }

  std::vector<char> determined(const Cell& cell, Index feed) const {
    Network network(layout_.antennas);
    const Index hand = layout_.side() == 2 ? 3 * feed : feed;
    const float* count = &cell.sums[(hand + 1) * layout_.per_hand() - 1];
    for (Index q = 0; q < layout_.antennas; ++q) {
      for (Index p = 0; p < q; ++p, count += layout_.per_baseline()) {
        if (*count > 0) network.join(p, q);
      }
    }
    return network.determined(batch_.phase_only);
  }

  void extract(const Cell& cell, Index lane, Solution& solution) const {
    const Index side = layout_.side(), count = layout_.unknowns();
    const Index size = layout_.antennas * layout_.directions * layout_.hands;
    solution.gains.assign(size, {NAN, NAN});
    solution.errors.assign(size, NAN);
    solution.relative_errors.assign(size, NAN);
    const double unknown = batch_.phase_only ? 0.5 : 1;
    for (Index feed = 0; feed < layout_.feeds(); ++feed) {
      const std::vector<char> known = determined(cell, feed);
      // The common phase of each direction is not an unknown.
      if (std::ranges::count(known, 1) > 0)
        solution.misfit.freedom += 0.5 * static_cast<double>(count);
      for (Index p = 0; p < layout_.antennas; ++p) {
        for (Index i = 0; i < count && known[p]; ++i) {
          const Index from = 2 * ((p * layout_.feeds() + feed) * count + i);
          const Index to =
              (p * layout_.directions + i / side) * layout_.hands + feed * side + i % side;
          constexpr float no_data = 1e15;
          if (!(measured_[from][lane] < no_data)) continue;
          const Index first = from - 2 * (i % side);
          const double free =
              measured_[first + 1][lane] + (side == 2 ? measured_[first + 3][lane] : 0);
          const double error = std::sqrt(measured_[from][lane] / (2 * data_scales_[lane]));
          solution.gains[to] =
              gain_scales_[lane] * Complex(batch_.gains[from][lane], batch_.gains[from + 1][lane]);
          solution.errors[to] =
              batch_.phase_only ? 0 : static_cast<float>(gain_scales_[lane] * error);
          solution.relative_errors[to] = static_cast<float>(error / std::sqrt(free));
          solution.misfit.freedom -= unknown;
        }
      }
    }
    if (solution.misfit.freedom >= 0) return;
    solution.misfit.freedom = 0;
    solution.gains.assign(size, {NAN, NAN});
  }

  const CalibrationKernels& kernels_ = CalibrationKernels::get();
  SumLayout layout_;
  Batch batch_;
  std::vector<Lanes> measured_;
  Lanes step_ = {}, size_ = {}, gain_scales_ = {};
  std::array<double, lanes> data_scales_ = {}, data_ = {}, counts_ = {};
};

}  // namespace

void Misfit::operator+=(const Misfit& other) {
  before += other.before;
  after += other.after;
  scaled += other.scaled;
  data += other.data;
  count += other.count;
  freedom += other.freedom;
}

double Misfit::noise() const {
  if (freedom <= 0) return 2;
  return std::max(scaled / freedom, least_misfit * data / count);
}

void solve_cells(std::span<const Cell> cells, const SumLayout& layout, bool phase_only,
                 Index max_sweeps, Team& team, std::vector<Solution>& solutions) {
  const std::size_t done = solutions.size();
  solutions.resize(done + cells.size());
  std::vector<BatchSolver> solvers(team.size(), BatchSolver(layout, phase_only));
  team.for_each(ceil_div(std::ssize(cells), lanes), [&](Index batch, int worker) {
    const Index first = batch * lanes;
    solvers[worker].solve(cells.subspan(first, std::min(lanes, std::ssize(cells) - first)),
                          max_sweeps, &solutions[done + first]);
  });
}

void share_solutions(std::vector<Solution>& solutions, const SumLayout& layout, Ranks& ranks) {
  if (ranks.size() == 1) return;
  struct Head {
    Index time, column;
    Misfit misfit;
    Index sweeps;
    bool converged;
  };
  std::vector<Head> heads;
  heads.reserve(solutions.size());
  for (const Solution& own : solutions)
    heads.push_back({own.time, own.column, own.misfit, own.sweeps, own.converged});
  std::vector<Solution> all;
  for (const auto& part : ranks.gather<Head>(heads, true)) {
    for (const auto& [time, column, misfit, sweeps, converged] : part)
      all.push_back({time, column, {}, {}, {}, misfit, sweeps, converged});
  }
  const Index size = layout.antennas * layout.directions * layout.hands;
  const auto share = [&]<class T>(std::vector<T> Solution::*member) {
    std::vector<T> values;
    values.reserve(size * solutions.size());
    for (const Solution& own : solutions)
      values.insert(values.end(), (own.*member).begin(), (own.*member).end());
    auto next = all.begin();
    for (const auto& part : ranks.gather<T>(values, true)) {
      for (auto first = part.begin(); first != part.end(); first += size, ++next)
        ((*next).*member).assign(first, first + size);
    }
  };
  share(&Solution::gains);
  share(&Solution::errors);
  share(&Solution::relative_errors);
  solutions = std::move(all);
}

bool shows_signal(double sum, double count, double min_snr) {
  // For noise alone, each square has a mean of 2 and a deviation of 2.
  return count > 0 && sum / count >= std::min(min_snr * min_snr, 2 + 10 / std::sqrt(count));
}

}  // namespace skerry::radio
