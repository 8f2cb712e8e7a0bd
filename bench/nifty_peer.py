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
        self.weight = self._diagonal(self.pixels, weight)
        self.prior_precision = self._diagonal(self.modes, 1 / power)
        self.preconditioner = self._diagonal(self.modes, 1 / (1 / power + weight.mean()))
        self.curvature = (
            ift.SandwichOperator.make(self.transform, self.weight) + self.prior_precision
        )

    def _diagonal(self, space: Any, values: Image) -> Any:
        field = ift.makeField(space, values.astype(self.dtype))
        return ift.makeOp(field, sampling_dtype=self.dtype)

    def source(self, data: Image, draw: bool) -> Any:
        weighted = self.weight(ift.makeField(self.pixels, data.astype(self.dtype)))
        if not draw:
            return self.transform.adjoint(weighted)
        noisy = self.transform.adjoint(weighted + self.weight.draw_sample())
        return noisy + self.prior_precision.draw_sample()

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
