#pragma once

#include "genome/evaluate.hpp"
#include "plot/plot.hpp"

namespace skerry::jobs {

/// Level bars for the largest few of the named values.
plot::Panel label_panel(std::string title, std::string quantity,
                        const std::vector<std::string>& names, const std::vector<double>& values);

/// The lead that a confident call needs, against the read's length.
plot::Panel margin_panel(const genome::Model& model);

/// For each encoding, error against neurons with a line for each format, and against bytes.
std::vector<plot::Panel> error_panels(const std::vector<genome::Trial>& trials);

}  // namespace skerry::jobs
