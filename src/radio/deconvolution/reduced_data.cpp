#include "radio/deconvolution/reduced_data.hpp"

namespace skerry::radio {

ReducedData::ReducedData(const Reduction& reduction, Index terms, const Array& regions, int top,
                         Team& team, Gpu* gpu)
    : team_(team),
      regions_(regions),
      top_(top),
      convolution_(extents_of(reduction.bands[0].dirty), extents_of(reduction.bands[0].psf), team,
                   gpu),
      work_(extents_of(reduction.bands[0].dirty), top, team) {
  const Extents& size = work_.level(0).extents();
  for (const SubBand& band : reduction.bands) {
    bands_.push_back(
        {band.weight, {}, band.psf, convolution_.gains(band.psf), Image(size), Image(size)});
    copy(band.dirty.as(DType::float32), bands_.back().dirty, team);
  }
  plan_polynomials(reduction, terms);
  for (Index term = 0; term < terms; ++term) projections_.emplace_back(size, top, team);
}

// Gram-Schmidt on the powers of log frequency, in which a power law is nearly a straight line.
void ReducedData::plan_polynomials(const Reduction& reduction, Index terms) {
  const auto product = [&](Index first, Index second) {
    double sum = 0;
    for (const Band& band : bands_)
      sum += band.weight * band.polynomials[first] * band.polynomials[second];
    return sum;
  };
  for (Index term = 0; term < terms; ++term) {
    for (Index i = 0; i < bands(); ++i) {
      auto& polynomials = bands_[i].polynomials;
      polynomials[term] =
          term == 0 ? 1
                    : polynomials[term - 1] *
                          std::log(reduction.bands[i].frequency / reduction.bands[0].frequency);
    }
    for (Index lower = 0; lower < term; ++lower) {
      const double share = product(term, lower);
      for (Band& band : bands_) band.polynomials[term] -= share * band.polynomials[lower];
    }
    const double norm = std::sqrt(product(term, term));
    for (Band& band : bands_) band.polynomials[term] /= norm;
  }
}

void ReducedData::mask(const Image& image) const {
  if (!regions_) return;
  const Index width = image.extents().x;
  team_.for_rows(image.extents().y, width, [&](Range rows, int) {
    for (Index y = rows.begin; y < rows.end; ++y) {
      const float* allowed = regions_.data<float>() + y * width;
      float* row = image.row(y);
      for (Index x = 0; x < width; ++x) row[x] = allowed[x] == 0 ? 0 : row[x];
    }
  });
}

const Image& ReducedData::image_of(const SkyModel& model, const Coefficients& coefficients,
                                   Index band) {
  std::vector<double> values(coefficients.begin(), coefficients.begin() + model.size());
  for (Index term = 1; band >= 0 && term < terms(); ++term) {
    for (Index i = 0; i < model.size(); ++i) {
      values[i] += bands_[band].polynomials[term] * coefficients[term * model.size() + i];
    }
  }
  work_.synthesise(model.sites, values.data());
  mask(work_.level(0));
  return work_.level(0);
}

void ReducedData::add_analysis(const SkyModel& model, const Band& band, Coefficients& out) const {
  mask(work_.level(0));
  work_.analyse(model.top());
  for (Index i = 0; i < model.size(); ++i) {
    const double value = band.weight * work_[model.sites[i]];
    for (Index term = 0; term < terms(); ++term)
      out[term * model.size() + i] += band.polynomials[term] * value;
  }
}

void ReducedData::apply(const SkyModel& model, const Coefficients& in, Coefficients& out) {
  out.assign(in.size(), 0);
  for (Index band = 0; band < bands(); ++band) {
    const Image& image = image_of(model, in, band);
    convolution_.apply(image, bands_[band].gains, image);
    add_analysis(model, bands_[band], out);
  }
  ++products_;
}

void ReducedData::subtract(const SkyModel& model) {
  for (Index index = 0; index < bands(); ++index) {
    const Band& band = bands_[index];
    const Image& image = image_of(model, model.coefficients, index);
    if (model.size() > 0) convolution_.apply(image, band.gains, image);
    combine(std::array{&band.dirty, &image}, std::array{1.0F, -1.0F}, band.residual, team_);
  }
  products_ += model.size() > 0;
  project_residuals();
}

const Image& ReducedData::correct(const std::vector<Array>& residuals) {
  const Image& change = work_.level(0);
  const Image& mean = projections_[0].level(0);
  combine(std::array{&mean}, std::array{1.0F}, change, team_);
  for (Index index = 0; index < bands(); ++index) {
    const Band& band = bands_[index];
    combine(std::array{&band.dirty, &band.residual}, std::array{1.0F, -1.0F}, band.dirty, team_);
    copy(residuals[index].as(DType::float32), band.residual, team_);
    combine(std::array{&band.dirty, &band.residual}, std::array{1.0F, 1.0F}, band.dirty, team_);
  }
  project_residuals();
  combine(std::array{&mean, &change}, std::array{1.0F, -1.0F}, change, team_);
  return change;
}

void ReducedData::project(Index term, const Image& out) const {
  std::vector<const Image*> images;
  std::vector<float> factors;
  for (const Band& band : bands_) {
    images.push_back(&band.residual);
    factors.push_back(static_cast<float>(band.weight * band.polynomials[term]));
  }
  combine(images, factors, out, team_);
}

void ReducedData::project_residuals() {
  for (Index term = 0; term < terms(); ++term) {
    project(term, projections_[term].level(0));
    mask(projections_[term].level(0));
    projections_[term].analyse(top_);
  }
}

const Image& ReducedData::unmasked_mean_residual() {
  project(0, work_.level(0));
  return work_.level(0);
}

Coefficients ReducedData::gradient(const SkyModel& model) const {
  Coefficients result;
  for (const Pyramid& projection : projections_) {
    for (const Site& site : model.sites) result.push_back(projection[site]);
  }
  return result;
}

void ReducedData::plan_noise(std::optional<double> rms) {
  for (Band& band : bands_) {
    band.noise = rms ? convolution_.noise_of_kernel(band.psf, *rms * *rms / band.weight)
                     : convolution_.noise_like(to_array(band.residual, team_));
  }
}

Coefficients ReducedData::noise_gradient(const SkyModel& model, StreamKey key) {
  Coefficients result(model.coefficients.size());
  for (key.chain = 0; key.chain < bands(); ++key.chain) {
    convolution_.synthesise(bands_[key.chain].noise, key, work_.level(0));
    add_analysis(model, bands_[key.chain], result);
  }
  return result;
}

}  // namespace skerry::radio
