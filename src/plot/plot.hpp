#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace skerry::plot {

/// A map with a colour bar, or else one line for each row. Its texts are markup, so they are ours.
struct Panel {
  std::string title;
  std::string x_label;
  std::string y_label;
  bool is_map = false;
  /// The extent of the axes that the values cover. Lines have no height.
  double width = 0;
  double height = 0;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  /// NaN is left blank.
  std::vector<double> values = {};

  /// For maps: the axes' values at the lower left corner, and their change over one pixel.
  std::array<double, 2> origin = {0, 0};
  std::array<double, 2> step = {1, 1};

  /// For lines: where each column lies, if not at 0, 1, 2 and so on.
  std::vector<double> x = {};
  bool log_x = false;
  /// The half-width of a band around each value.
  std::vector<double> errors = {};
  /// Places along x for dashed lines.
  std::vector<double> marks = {};
  /// Names of the first rows; the others are then grey. They are shown as typed, never as markup.
  std::vector<std::string> legend = {};
};

}  // namespace skerry::plot

/// The plotting module's entry point. It fills `png` with the bytes of the figure.
extern "C" void skerry_draw(const std::vector<skerry::plot::Panel>& panels,
                            const std::string& comment, std::vector<unsigned char>& png);
