"""The filter and posterior draws in NIFTy, with its best preconditioner and no spare steps."""

import logging
from typing import Any

import nifty.cl as ift
import numpy as np
from numpy.typing import NDArray

Image = NDArray[Any]


class NiftySolver:
    """Solves for the signal's Hartley modes, preconditioned by 1 / (1 / S + mean weight)."""

    def __init__(self, power: Image, weight: Image, dtype: type[np.floating[Any]]) -> None:
        ift.set_nthreads(1)
        ift.logger.setLevel(logging.ERROR)
        self.dtype = dtype
        # With this distance, NIFTy's Hartley transform is unitary.
        self.pixels = ift.RGSpace(power.shape, distances=power.shape[0] ** -0.5)
        self.modes = self.pixels.get_default_codomain()
        self.transform = ift.HartleyOperator(self.modes, self.pixels)
        self.channels = self._channels(weight)
        self.prior_precision = self._diagonal(self.modes, 1 / power)
        self.preconditioner = self._diagonal(self.modes, 1 / (1 / power + weight.mean()))
        self.curvature = self.prior_precision
        for response, weights in self.channels:
            self.curvature = self.curvature + ift.SandwichOperator.make(response, weights)

    def _channels(self, weight: Image) -> list[tuple[Any, Any]]:
        """The response and the weight of each image."""
        return [(self.transform, self._diagonal(self.pixels, weight))]

    def _diagonal(self, space: Any, values: Image) -> Any:
        field = ift.makeField(space, values.astype(self.dtype))
        return ift.makeOp(field, sampling_dtype=self.dtype)

    def source(self, data: Image, draw: bool) -> Any:
        terms = [self.prior_precision.draw_sample()] if draw else []
        images = data.reshape(-1, *self.pixels.shape)
        for (response, weight), image in zip(self.channels, images, strict=True):
            weighted = weight(ift.makeField(self.pixels, image.astype(self.dtype)))
            terms.append(response.adjoint(weighted + weight.draw_sample() if draw else weighted))
        return sum(terms[1:], terms[0])

    def solve(self, source: Any, controller: Any) -> Image:
        energy = ift.QuadraticEnergy(0 * source, self.curvature, source, _grad=-source)
        minimiser = ift.ConjugateGradient(controller, nreset=10**6)
        return self.image(minimiser(energy, preconditioner=self.preconditioner)[0])

    def image(self, energy: Any) -> Image:
        return np.asarray(self.transform(energy.position).asnumpy())

    def solve_in(self, source: Any, iterations: int) -> Image:
        return self.solve(source, ift.GradientNormController(iteration_limit=iterations))

    def iterations_to(self, source: Any, answer: Image, tolerance: float) -> int:
        """The fewest iterations that bring the result within `tolerance` of the known answer."""
        goal = tolerance * np.linalg.norm(answer - answer.mean())
        errors = []

        def check(energy: Any) -> int:
            errors.append(np.linalg.norm(self.image(energy) - answer))
            if len(errors) > 1000:
                raise RuntimeError("NIFTy does not reach Skerry's answer")
            return int(controller.CONVERGED if errors[-1] <= goal else controller.CONTINUE)

        controller = ift.GradientNormController(iteration_limit=1)
        controller.start = controller.check = check
        self.solve(source, controller)
        return len(errors) - 1


class NiftyLens(NiftySolver):
    """The same, with a response and a weight for each component of shear."""

    def _channels(self, weight: Image) -> list[tuple[Any, Any]]:
        y, x = np.meshgrid(*(np.fft.fftfreq(n) for n in self.pixels.shape), indexing="ij")
        square = np.maximum(x**2 + y**2, 1e-30)
        kernels = ((x**2 - y**2) / square, 2 * x * y / square * (x != -0.5) * (y != -0.5))
        return [
            (self.transform @ self._diagonal(self.modes, kernel), self._diagonal(self.pixels, part))
            for kernel, part in zip(kernels, weight, strict=True)
        ]
