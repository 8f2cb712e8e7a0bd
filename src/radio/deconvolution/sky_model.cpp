#include "radio/deconvolution/sky_model.hpp"

namespace skerry::radio {

void SkyModel::update(std::vector<Entry> entries) {
  for (Index i = 0; i < size(); ++i) {
    if (variances[i] > 0) entries.push_back({sites[i], variances[i]});
  }
  std::ranges::sort(entries, [](const Entry& a, const Entry& b) {
    return std::tie(a.site, b.variance) < std::tie(b.site, a.variance);
  });
  SkyModel next = {terms};
  for (const Entry& entry : entries) {
    if (!next.sites.empty() && next.sites.back() == entry.site) continue;
    next.sites.push_back(entry.site);
    next.variances.push_back(entry.variance);
  }
  next.coefficients.resize(terms * next.size());
  for (Index i = 0; i < next.size(); ++i) {
    const Index old = find(next.sites[i]);
    for (Index term = 0; old >= 0 && term < terms; ++term) {
      next.coefficients[term * next.size() + i] = coefficients[term * size() + old];
    }
  }
  *this = std::move(next);
}

}  // namespace skerry::radio
