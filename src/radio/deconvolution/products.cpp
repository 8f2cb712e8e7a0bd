#include "radio/deconvolution/beam.hpp"
#include "radio/deconvolution/deconvolver.hpp"
#include "skerry/error.hpp"
#include "solve/moments.hpp"

// The images that a Deconvolver makes from its finished model.
namespace skerry::radio {
namespace {

enum Purpose : std::uint64_t { image_noise = 0x7261640, prior_noise };

/// Convolves images with a beam.
class Smoother {
 public:
  Smoother(const Beam& beam, const Shape& shape, Team& team)
      : kernel_(draw_beam(beam, shape)),
        image_({1, shape[0], shape[1]}),
        convolution_(image_.extents(), extents_of(kernel_), team),
        gains_(convolution_.gains(kernel_)) {}

  const Image& buffer() const { return image_; }
  const Image& operator()(const Image& image) {
    convolution_.apply(image, gains_, image_);
    return image_;
  }

 private:
  Array kernel_;
  Image image_;
  Convolution<float> convolution_;
  ModeTable<float> gains_;
};

}  // namespace

SkyImages Deconvolver::restore(const Array& model, const Array& residual, const Beam& beam) const {
  Smoother smooth(beam, model.shape(), team_);
  copy(model, smooth.buffer(), team_);
  const Array restored = to_array(smooth(smooth.buffer()), team_);
  team_.for_rows(restored.size(), 1,
                 [to = restored.data<float>(), from = residual.data<float>()](Range range, int) {
                   for (Index i = range.begin; i < range.end; ++i) to[i] += from[i];
                 });
  return {model, residual, restored, beam};
}

// A draw's distance from the mean solves the same equations, for a draw of the noise and the prior.
Array Deconvolver::posterior_deviation(const Beam& beam) {
  model_.update(detector_.undetected(model_, noise_));
  subspaces_.prepare(model_, noise_, 0, 0);
  data_.plan_noise(reduction_.natural ? std::optional(noise_[0]) : std::nullopt);
  const Shape& shape = mean_.dirty.shape();
  Smoother smooth(beam, shape, team_);
  const Index pitch = round_up(shape[1], Moments::block);
  const Moments moments(shape[0] * pitch);
  const Buffer<double> normals(round_up(std::ssize(model_.coefficients), 2 * lanes));

  for (Index sample = 0; sample < options_.samples; ++sample) {
    execution_.progress("sampling", static_cast<double>(sample) / options_.samples);
    const StreamKey key = {options_.seed, image_noise, 0, sample};
    Coefficients right = data_.noise_gradient(model_, key);
    NormalStream(key.with_purpose(prior_noise), 0).fill(normals.data(), normals.size());
    for (Index i = 0; i < std::ssize(right); ++i) {
      right[i] += noise_[model_.sites[i % model_.size()].level] * std::sqrt(subspaces_.ridge()[i]) *
                  normals[i];
    }
    Coefficients draw(right.size());
    if (!subspaces_.solve(model_, std::move(right), {0, 0.1}, 2000, draw)) {
      throw ConvergenceError("the posterior draws do not converge");
    }
    const Image& image = smooth(data_.image_of(model_, draw, -1));
    team_.for_rows(shape[0], pitch, [&](Range rows, int) {
      for (Index y = rows.begin; y < rows.end; ++y)
        moments.add(image.row(y), y * pitch, pitch, sample + 1);
    });
  }
  Array deviation(shape, DType::float32);
  team_.for_each(shape[0], [&](Index y, int) {
    for (Index x = 0; x < shape[1]; ++x) {
      // The mean is known to be 0.
      const Index i = y * pitch + x;
      deviation.data<float>()[y * shape[1] + x] = static_cast<float>(
          std::sqrt(moments.squares(i) / options_.samples + moments.mean(i) * moments.mean(i)));
    }
  });
  return deviation;
}

}  // namespace skerry::radio
