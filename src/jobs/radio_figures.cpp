#include <cmath>
#include <numbers>

#include "jobs/radio_job.hpp"

namespace skerry::jobs {

std::vector<plot::Panel> gain_panels(const radio::Gains& gains) {
  constexpr Index most_antennas = 6;
  constexpr double degrees = 180 / std::numbers::pi;
  const bool along_time = gains.times.size() >= gains.frequencies.size();
  const std::vector<double>& axis = along_time ? gains.times : gains.frequencies;
  const Index middle = std::ssize(along_time ? gains.frequencies : gains.times) / 2;
  // A single solution is drawn as a short line.
  const Index columns = std::max<Index>(std::ssize(axis), 2);
  plot::Panel amplitude = {.title = "Gain amplitude",
                           .x_label = along_time ? "time (minutes)" : "frequency (MHz)",
                           .y_label = "amplitude",
                           .columns = columns};
  for (const double value : axis)
    amplitude.x.push_back(along_time ? (value - axis[0]) / 60 : value / 1e6);
  amplitude.x.resize(columns, 1);
  plot::Panel phase = amplitude;
  phase.title = "Gain phase";
  phase.y_label = "degrees";
  const auto place = [&](Index antenna, Index column) {
    column = std::min(column, std::ssize(axis) - 1);
    return along_time ? gains.place(column, middle, antenna) : gains.place(middle, column, antenna);
  };
  for (Index antenna = 0; antenna < gains.shape()[2] && phase.rows < most_antennas; ++antenna) {
    bool solved = false;
    for (Index i = 0; i < columns; ++i)
      solved |= !std::isnan(gains.values[place(antenna, i)].real());
    if (!solved && (phase.rows > 0 || antenna + 1 < gains.shape()[2])) continue;
    double previous = 0;
    for (Index column = 0; column < columns; ++column) {
      const Index i = place(antenna, column);
      const double angle =
          previous + std::remainder(degrees * arg(gains.values[i]) - previous, 360);
      if (!std::isnan(angle)) previous = angle;
      amplitude.values.push_back(abs(gains.values[i]));
      phase.values.push_back(angle);
      if (gains.phase_errors.empty()) continue;
      amplitude.errors.push_back(gains.amplitude_errors[i]);
      phase.errors.push_back(std::min(180.0, degrees * gains.phase_errors[i]));
    }
    for (plot::Panel* panel : {&amplitude, &phase}) {
      panel->legend.push_back(gains.antennas[antenna].name);
      ++panel->rows;
    }
  }
  return {amplitude, phase};
}

void AmplitudePlot::write(const radio::Chunk& chunk) {
  sink_.write(chunk);
  const radio::Window& window = observation_.windows[chunk.window];
  for (Index row = 0; wanted_ && row < chunk.rows(); ++row) {
    const double length = std::hypot(chunk.uvw[row][0], chunk.uvw[row][1]);
    if (length == 0) continue;
    auto& [count, sum, squares] = bins_[std::lround(20 * std::log10(length))];
    for (Index channel = 0; channel < window.channels(); ++channel) {
      const Index i = row * window.row_size() + channel * std::ssize(window.correlations);
      if (chunk.weights[i] == 0) continue;
      count += 1;
      sum += abs(chunk.values[i]);
      squares += norm(chunk.values[i]);
    }
  }
}

std::vector<plot::Panel> AmplitudePlot::panels() const {
  plot::Panel panel = {.title = "Mean and spread of the first correlation",
                       .x_label = "projected baseline (m)",
                       .y_label = "amplitude",
                       .rows = 1,
                       .log_x = true};
  for (const auto& [bin, sums] : bins_) {
    const double mean = sums[1] / sums[0];
    panel.x.push_back(std::pow(10, static_cast<double>(bin) / 20));
    panel.values.push_back(mean);
    panel.errors.push_back(std::sqrt(std::max(0.0, sums[2] / sums[0] - mean * mean)));
  }
  panel.columns = std::max<Index>(2, std::ssize(panel.x));
  panel.x.resize(panel.columns, panel.x.empty() ? 1 : 2 * panel.x.back());
  panel.values.resize(panel.columns, panel.values.empty() ? NAN : panel.values.back());
  panel.errors.resize(panel.columns);
  return {panel};
}

}  // namespace skerry::jobs
