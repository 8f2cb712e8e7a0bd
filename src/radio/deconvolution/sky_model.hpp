#pragma once

#include "radio/deconvolution/pyramid.hpp"

namespace skerry::radio {

constexpr Index most_spectral_terms = 4;

/// Coefficients, by spectral term and then by site.
using Coefficients = std::vector<double>;

/// The basis functions that are in use. Each coefficient has a Gaussian prior of its own variance.
struct SkyModel {
  Index terms = 1;
  /// Sorted.
  std::vector<Site> sites = {};
  std::vector<double> variances = {};
  Coefficients coefficients = {};

  Index size() const { return std::ssize(sites); }
  int top() const { return sites.empty() ? 0 : sites.back().level; }
  /// The index of a site, or -1.
  Index find(const Site& site) const {
    const auto place = std::ranges::lower_bound(sites, site);
    return place != sites.end() && *place == site ? place - sites.begin() : -1;
  }

  struct Entry {
    Site site;
    double variance;
  };
  /// Drops the sites of variance 0, then adds these, or raises their variances if they are there.
  void update(std::vector<Entry> entries);
};

/// The r.m.s. of noise in φᵀr / sqrt(φᵀHφ), for each level. On level 0 it is the image's noise.
using LevelNoise = std::array<double, coarsest_level + 1>;

}  // namespace skerry::radio
