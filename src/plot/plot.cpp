#include "plot/plot.hpp"

#include <fmt/format.h>
#include <mgl2/mgl.h>
#include <png.h>

#include <algorithm>
#include <cmath>

namespace skerry::plot {
namespace {

constexpr int panel_height = 620;

/// Samples of viridis (Smith & van der Walt, CC0), which is perceptually uniform.
constexpr const char* colour_map =
    "{x440154}{x472D7B}{x3B528B}{x2C728E}{x21918C}{x28AE80}{x5EC962}{xADDC30}{xFDE725}";
/// The colours of Okabe & Ito, which colour-blind readers can tell apart.
constexpr const char* line_colours[] = {"{x0072B2}", "{xE69F00}", "{x009E73}", "{xCC79A7}",
                                        "{x56B4E9}", "{xD55E00}", "{x000000}"};

/// The values less an offset and over a power of ten, so that tick labels are short and distinct.
struct Scaled {
  mglData values;
  mglData errors;
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  /// Tells the reader of both.
  std::string title_suffix;

  explicit Scaled(const Panel& panel) : values(panel.columns, panel.rows) {
    for (std::size_t i = 0; i < panel.values.size(); ++i) {
      const double error = panel.errors.empty() ? 0 : panel.errors[i];
      low = std::fmin(low, panel.values[i] - error);
      high = std::fmax(high, panel.values[i] + error);
    }
    if (low > high) low = high = 0;
    double offset = 0;
    if (high > low && high - low < std::abs(high) / 50) {
      const double digit = std::pow(10.0, std::ceil(std::log10(high - low)));
      offset = std::round(low / digit) * digit;
      title_suffix = fmt::format(" {} {:.12g}", offset > 0 ? '-' : '+', std::abs(offset));
    }
    const double size = std::max(std::abs(low - offset), std::abs(high - offset));
    double scale = 1;
    if (size > 0 && (size < 0.01 || size >= 1000)) {
      const double exponent = std::floor(std::log10(size));
      scale = std::pow(10.0, -exponent);
      title_suffix += fmt::format(" (\\times 10^{{{}}})", exponent);
    }
    const auto convert = [&](double value) { return (value - offset) * scale; };
    std::ranges::transform(panel.values, values.a, convert);
    if (!panel.errors.empty()) {
      errors.Set(panel.errors.data(), panel.columns, panel.rows);
      errors *= scale;
    }
    const double margin = high > low ? 0 : 0.5;
    low = convert(low) - margin;
    high = convert(high) + margin;
  }
};

void draw_map(mglGraph& graph, const Panel& panel, const Scaled& scaled) {
  const auto [left, bottom] = panel.origin;
  const double right = left + panel.width * panel.step[0];
  const double top = bottom + panel.height * panel.step[1];
  graph.SetRanges(left, right, bottom, top, -1, 1);
  graph.SetRange('c', scaled.low, scaled.high);
  mglData x(panel.columns + 1);
  mglData y(panel.rows + 1);
  mglData depth(panel.columns + 1, panel.rows + 1);
  mglData colours(panel.columns + 1, panel.rows + 1);
  x.Fill(left, right);
  y.Fill(bottom, top);
  for (long i = 0; i < scaled.values.GetNN(); ++i) {
    const long at = i + i / panel.columns;
    colours.a[at] = scaled.values.a[i];
    depth.a[at] = std::isnan(colours.a[at]) ? NAN : -1;
  }
  graph.Tile(x, y, depth, colours, colour_map);
  graph.SetRotatedText(true);
  graph.Colorbar(fmt::format("{}I>", colour_map).c_str());
  graph.SetRotatedText(false);
}

std::string as_typed(std::string_view text) {
  constexpr std::size_t longest = 32;
  std::string escaped;
  for (const char c : text.substr(0, longest)) {
    if (std::string_view("\\{}_^@#").find(c) != std::string_view::npos) escaped += '\\';
    escaped += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
  }
  return escaped;
}

void draw_lines(mglGraph& graph, const Panel& panel, const Scaled& scaled) {
  mglData x(panel.columns);
  x.Fill(0, std::max(1.0, panel.width - 1));
  if (!panel.x.empty()) x.Set(panel.x.data(), panel.columns);
  const double margin = 0.05 * (scaled.high - scaled.low);
  const double bottom = scaled.low - margin;
  const double top = scaled.high + margin;
  graph.SetRanges(x.Minimal(), x.Maximal() > x.Minimal() ? x.Maximal() : x.Minimal() + 1, bottom,
                  top);
  if (panel.log_x) graph.SetFunc("lg(x)", "");
  const auto named = static_cast<long>(panel.legend.size());
  const auto colour = [&](long row) {
    return named > 0 && row >= named ? "{xBBBBBB}" : line_colours[row % std::size(line_colours)];
  };
  for (long row = panel.rows - 1; row >= 0; --row) {
    const mglData line = scaled.values.SubData(-1, row);
    if (!panel.errors.empty()) {
      const mglData error = scaled.errors.SubData(-1, row);
      graph.Region(x, line - error, line + error, "{xCCE3F0}");
    }
    graph.Plot(x, line, colour(row));
  }
  for (const double mark : panel.marks) graph.Line({mark, bottom}, {mark, top}, "h;", 50);
  // Each name stands at the left end of its line, unless an earlier one is in the way.
  const long left = x.a[0] == x.Minimal() ? 0 : panel.columns - 1;
  std::vector<double> taken;
  for (long row = 0; row < named; ++row) {
    const double level = scaled.values.a[row * panel.columns + left];
    if (std::ranges::any_of(taken, [&](double y) { return std::abs(y - level) < 0.7 * margin; }))
      continue;
    taken.push_back(level);
    graph.Puts({x.a[left], level + 0.15 * margin}, ("    " + as_typed(panel.legend[row])).c_str(),
               fmt::format("{}:L", colour(row)).c_str(), -0.7);
  }
}

/// In pixels of the figure.
struct Frame {
  double left;
  double bottom;
  double width;
  double height;
};

/// MathGL's own labels would collide with level tick labels, so these are placed on the figure.
void write_labels(mglGraph& graph, const Panel& panel, const std::string& title,
                  const Frame& frame) {
  graph.InPlot(0, 1, 0, 1, false);
  graph.SetPlotFactor(1);
  graph.SetRanges(0, graph.GetWidth(), 0, graph.GetHeight());
  graph.SetFontSize(1800.0 / panel_height);
  graph.SetRotatedText(true);
  const double middle = frame.left + frame.width / 2;
  graph.Puts(mglPoint(middle, frame.bottom + frame.height + 16), title.c_str(), ":C", -1.1);
  graph.Puts(mglPoint(middle, frame.bottom - 58), panel.x_label.c_str(), ":C");
  const mglPoint side(frame.left - 64, frame.bottom + frame.height / 2);
  graph.Puts(side, side + mglPoint(0, 1), panel.y_label.c_str(), ":C");
  graph.SetRotatedText(false);
}

void encode(mglGraph& graph, std::string comment, std::vector<unsigned char>& bytes) {
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  const auto append = [](png_structp writer, png_bytep data, std::size_t size) {
    auto& out = *static_cast<std::vector<unsigned char>*>(png_get_io_ptr(writer));
    out.insert(out.end(), data, data + size);
  };
  png_set_write_fn(png, &bytes, append, [](png_structp) {});
  png_set_IHDR(png, info, graph.GetWidth(), graph.GetHeight(), 8, PNG_COLOR_TYPE_RGB,
               PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  char key[] = "Comment";
  png_text text{};
  text.compression = PNG_TEXT_COMPRESSION_NONE;
  text.key = key;
  text.text = comment.data();
  png_set_text(png, info, &text, 1);
  png_write_info(png, info);
  const unsigned char* pixels = graph.GetRGB();
  for (long row = 0; row < graph.GetHeight(); ++row)
    png_write_row(png, pixels + 3 * row * graph.GetWidth());
  png_write_end(png, info);
  png_destroy_write_struct(&png, &info);
}

}  // namespace
}  // namespace skerry::plot

void skerry_draw(const std::vector<skerry::plot::Panel>& panels, const std::string& comment,
                 std::vector<unsigned char>& png) {
  using namespace skerry::plot;  // NOLINT(google-build-using-namespace)
  mgl_suppress_warn(1);
  const auto count = static_cast<double>(panels.size());
  const double panel_width = panels.size() == 1 && !panels[0].is_map ? 1200 : 720;
  mglGraph graph(0, static_cast<int>(panel_width * count), panel_height);
  graph.SetTuneTicks(0);
  graph.SetRotatedText(false);
  for (std::size_t index = 0; index < panels.size(); ++index) {
    const Panel& panel = panels[index];
    // In pixels of the figure. Maps keep square pixels, unless they are very thin.
    const double aspect = std::clamp(panel.height / panel.width, 0.4, 2.5);
    const double height = panel.is_map ? 480 * std::min(1.0, aspect) : 480;
    const double width = panel.is_map ? height / aspect : panel_width - 140;
    const double left =
        panel_width * static_cast<double>(index) + (panel.is_map ? 335 - width / 2 : 100);
    const double bottom = 325 - height / 2;
    graph.InPlot(left / graph.GetWidth(), (left + width) / graph.GetWidth(), bottom / panel_height,
                 (bottom + height) / panel_height, false);
    graph.SetPlotFactor(1);
    graph.SetFontSize(1500 / std::min(width, height));
    const Scaled scaled(panel);
    (panel.is_map ? draw_map : draw_lines)(graph, panel, scaled);
    graph.Axis("xy");
    graph.Box();
    graph.SetFunc("", "");
    write_labels(graph, panel, panel.title + scaled.title_suffix, {left, bottom, width, height});
  }
  encode(graph, comment, png);
}
