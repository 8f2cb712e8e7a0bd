#include "jobs/genome_figures.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "genome/model.hpp"
#include "genome/portable/calling.hpp"

namespace skerry::jobs {
namespace {

/// Blank lines, one for each name.
plot::Panel line_panel(std::string title, std::string x_label, std::string y_label,
                       std::vector<double> x, std::vector<std::string> legend) {
  plot::Panel panel = {std::move(title), std::move(x_label), std::move(y_label)};
  panel.rows = std::max<Index>(std::ssize(legend), 1);
  panel.columns = std::ssize(x);
  panel.values.assign(panel.rows * panel.columns, NAN);
  panel.x = std::move(x);
  panel.legend = std::move(legend);
  return panel;
}

}  // namespace

plot::Panel label_panel(std::string title, std::string quantity,
                        const std::vector<std::string>& names, const std::vector<double>& values) {
  std::vector<std::size_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) { return values[i]; });
  order.resize(std::clamp<Index>(std::ssize(values) - std::ranges::count(values, 0.0), 1, 8));
  std::vector<std::string> legend;
  std::vector<double> ends = {0};
  for (const std::size_t i : order) {
    legend.push_back(names[i]);
    ends.insert(ends.begin() + 1, values[i]);
  }
  plot::Panel panel = line_panel(std::move(title), std::move(quantity), "rank", ends, legend);
  for (Index bar = 0; bar < panel.rows; ++bar) {
    std::fill_n(&panel.values[bar * panel.columns], panel.columns - bar, bar + 1);
  }
  return panel;
}

plot::Panel margin_panel(const genome::Model& model) {
  std::vector<double> lengths(genome::margin_count);
  for (int level = 0; level < genome::margin_count; ++level) {
    lengths[level] = genome::least_kmers << level;
  }
  plot::Panel panel = line_panel("A confident call", "k-mers", "least margin", lengths, {});
  panel.log_x = true;
  panel.values = model.margins;
  return panel;
}

std::vector<plot::Panel> error_panels(const std::vector<genome::Trial>& trials) {
  std::vector<plot::Panel> panels;
  for (const auto encoding : {genome::Encoding::composition, genome::Encoding::bases}) {
    std::map<std::string, std::vector<double>> by_format;
    std::map<Index, double> least_by_size;
    std::set<Index> neurons;
    for (const genome::Trial& trial : trials) {
      if (trial.encoding != encoding) continue;
      by_format[trial.format].push_back(100 * trial.error);
      double& least = least_by_size.try_emplace(trial.weight_bytes_per_genome, 100).first->second;
      least = std::min(least, 100 * trial.error);
      neurons.insert(trial.neurons);
    }
    const std::string name(genome::encoding_names[static_cast<int>(encoding)]);
    plot::Panel formats = {name + ", by format", "neurons", "error (%)"};
    formats.x.assign(neurons.begin(), neurons.end());
    for (const auto& [format, errors] : by_format) {
      formats.legend.push_back(format);
      formats.values.insert(formats.values.end(), errors.begin(), errors.end());
    }
    plot::Panel sizes = {name + ", best at each size", "kB of weights a genome", "error (%)"};
    for (const auto& [bytes, error] : least_by_size) {
      sizes.x.push_back(static_cast<double>(bytes) / 1000);
      sizes.values.push_back(error);
    }
    for (plot::Panel panel : {formats, sizes}) {
      panel.columns = std::ssize(panel.x);
      panel.rows = std::ssize(panel.values) / panel.columns;
      panels.push_back(std::move(panel));
    }
  }
  return panels;
}

}  // namespace skerry::jobs
