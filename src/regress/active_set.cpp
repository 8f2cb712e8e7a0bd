#include "regress/active_set.hpp"

#include <utility>

#include "regress/certificate.hpp"

namespace skerry::regress {
namespace {

constexpr Index largest_factor = 8192;

bool is_free(const Term& term, double lambda, double b) {
  return b > term.lower && b < term.upper && (b != 0 || lambda * term.l1 == 0);
}

}  // namespace

double ActiveSet::cost(const Loss& loss, Index size, Index count, bool has_ridge) const {
  if (size > largest_factor || std::isinf(loss.cross_cost())) return HUGE_VAL;
  const auto a = static_cast<double>(size);
  const double added = has_ridge ? a * count : std::abs(a - static_cast<double>(this->size()));
  return added * a * (a / 80 + loss.cross_cost() / 2) +
         count * ((a / 40 + 4) * a * (a / 12 + 20) + loss.sweep_cost());
}

// Solves Rᵀ X = G for eight new columns at a time, one to a lane.
void ActiveSet::append(Loss& loss, std::span<const Index> columns, std::span<const Term> terms) {
  if (const Index needed = size() + std::ssize(columns); needed > capacity_) {
    const Index capacity = (ceil_div(needed * 3 / 2, batch) | 1) * batch;
    Buffer<double> larger(capacity * capacity);
    for (Index i = 0; i < size(); ++i) std::copy_n(row(i), size(), &larger[i * capacity]);
    factor_ = std::move(larger);
    capacity_ = capacity;
  }
  Vector products;
  Panel x;
  for (; !columns.empty(); columns = columns.subspan(std::min<Index>(batch, std::ssize(columns)))) {
    const Index old = size();
    const Index count = std::min<Index>(batch, std::ssize(columns));
    members_.insert(members_.end(), columns.begin(), columns.begin() + count);
    products.resize(size());
    x.assign(size(), {});
    for (Index lane = 0; lane < count; ++lane) {
      loss.cross(columns[lane], members_, products.data());
      products[old + lane] += lambda_ * terms[columns[lane]].l2 + damping_;
      for (Index i = 0; i < size(); ++i) x[i][lane] = products[i];
    }
    for (Index top = 0; top < size();) {
      const Index end = top < old ? std::min(old, top + batch) : size();
      alignas(64) Lanes sums[batch] = {};
      ProductKernels<double>::get().multiply({row(0) + top, end - top, top, 1, capacity_},
                                             {flat(x)}, sums->data(), batch);
      for (Index i = top; i < end; ++i) {
        Lanes value = x[i];
        for (Index lane = 0; lane < batch; ++lane) value[lane] -= sums[i - top][lane];
        for (Index k = top; k < i; ++k) {
          for (Index lane = 0; lane < batch; ++lane) value[lane] -= row(k)[i] * x[k][lane];
        }
        if (i >= old) value[i - old] = std::max(value[i - old], damping_);
        const double inverse = 1 / (i < old ? row(i)[i] : std::sqrt(value[i - old]));
        for (Index lane = 0; lane < batch; ++lane) x[i][lane] = value[lane] * inverse;
        std::copy_n(x[i].data(), count, row(i) + old);
      }
      top = end;
    }
  }
}

void ActiveSet::remove(Index position) {
  members_.erase(members_.begin() + position);
  const Index count = size();
  for (Index i = 0; i <= count; ++i) {
    const Index from = std::max(position + 1, i);
    std::copy(row(i) + from, row(i) + count + 1, row(i) + from - 1);
  }
  for (Index i = position; i < count; ++i) {
    const double x = row(i)[i];
    const double y = row(i + 1)[i];
    const double length = std::sqrt(x * x + y * y);
    DescentKernels::get().rotate(x / length, y / length, row(i) + i, row(i + 1) + i, count - i);
  }
}

void ActiveSet::substitute(Vector& x) const {
  const auto& kernels = ProductKernels<double>::get();
  for (Index i = 0; i < size(); ++i) {
    x[i] /= row(i)[i];
    kernels.axpy(-x[i], row(i) + i + 1, &x[i] + 1, size() - i - 1);
  }
  for (Index i = size() - 1; i >= 0; --i) {
    x[i] = (x[i] - kernels.dot(row(i) + i + 1, &x[i] + 1, size() - i - 1)) / row(i)[i];
  }
}

double ActiveSet::descend(std::span<const Term> terms, const Vector& excess, Vector& b) {
  struct Interval {
    double low;
    double high;
  };
  std::vector<Interval> face;
  Vector slope;
  for (const Index j : members_) {
    Interval& interval = face.emplace_back(Interval{terms[j].lower, terms[j].upper});
    const double side = b[j] != 0 ? b[j] : excess[j];
    if (lambda_ * terms[j].l1 > 0) (side > 0 ? interval.low : interval.high) = 0;
    slope.push_back(excess[j]);
  }
  Vector reach;
  double gain = 0;
  for (double length = 0; length < 1 && size() > 0;) {
    Vector direction = slope;
    substitute(direction);
    const auto edge = [&](Index i) { return direction[i] > 0 ? face[i].high : face[i].low; };
    reach.resize(size());
    length = 1;
    for (Index i = 0; i < size(); ++i) {
      reach[i] = direction[i] == 0 ? HUGE_VAL : (edge(i) - b[members_[i]]) / direction[i];
      length = std::min(length, reach[i]);
    }
    for (Index i = size() - 1; i >= 0; --i) {
      double& value = b[members_[i]];
      value = std::clamp(value + length * direction[i], face[i].low, face[i].high);
      gain += length * direction[i] * slope[i];
      slope[i] *= 1 - length;
      if (reach[i] > length) continue;
      value = edge(i);
      remove(i);
      face.erase(face.begin() + i);
      slope.erase(slope.begin() + i);
    }
  }
  return gain;
}

bool ActiveSet::solve(Loss& loss, std::span<const Term> terms, double lambda,
                      const Accuracy& accuracy, Index steps, Vector& b) {
  if (std::isinf(loss.cross_cost())) return false;
  const Index count = std::ssize(b);
  const auto has_ridge = [&](Index j) { return terms[j].l2 > 0; };
  if (lambda != lambda_ && std::ranges::any_of(members_, has_ridge)) members_.clear();
  lambda_ = lambda;
  Vector g;
  Vector excess(count);
  std::vector<char> inside;
  double gain = 0;
  for (Index step = 0;; ++step) {
    const double square = loss.gradient(b, g);
    bool is_slow = step >= 100;
    // One step is always taken: it costs little, and makes the coefficients exact.
    if (step > 0 &&
        relative_gap(terms, lambda, b, g, square, accuracy.target_norm) <= accuracy.tolerance) {
      if (is_settled(terms, lambda, b, square, accuracy, gain)) return true;
      if (step >= steps) throw RoundingError();
      is_slow = step >= 4;
    }
    if (is_slow && std::exchange(damping_, least_curvature) > least_curvature) members_.clear();
    if (step >= steps) return false;
    inside.assign(count, 0);
    for (Index i = size() - 1; i >= 0; --i) {
      const Index j = members_[i];
      inside[j] = is_free(terms[j], lambda, b[j]) ? 1 : 0;
      if (inside[j] == 0) remove(i);
    }
    Shape entering;
    Shape pressing;
    for (Index j = 0; j < count; ++j) {
      excess[j] = imbalance(terms[j], lambda, b[j], g[j]);
      if (inside[j] != 0) continue;
      if (is_free(terms[j], lambda, b[j])) {
        entering.push_back(j);
      } else if (std::abs(excess[j]) > slope_rounding(accuracy.target_norm, 0)) {
        pressing.push_back(j);
      }
    }
    // The likeliest to stay go first, since the factor's last columns are the cheapest to drop.
    std::ranges::sort(entering, std::greater(), [&](Index j) { return std::abs(b[j]); });
    std::ranges::sort(pressing, std::greater(), [&](Index j) { return std::abs(excess[j]); });
    pressing.resize(std::min(std::ssize(pressing), batch + (size() + std::ssize(entering)) / 16));
    entering.insert(entering.end(), pressing.begin(), pressing.end());
    if (size() + std::ssize(entering) > largest_factor) return false;
    append(loss, entering, terms);
    // More damping hides a flat direction's gain in proportion.
    gain = descend(terms, excess, b) * damping_ / least_curvature;
  }
}

}  // namespace skerry::regress
