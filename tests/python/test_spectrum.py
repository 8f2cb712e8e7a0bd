"""Band powers against direct integration of their posterior, and against simulations."""

from pathlib import Path

import numpy as np
import pytest

import skerry
from oracle import shear_kernels, shear_of
from skerry import field


def band_of(k, edges):
    return np.searchsorted(edges[1:-1], k, side="right")


def draw(rng, power):
    return np.fft.ifftn(np.fft.fftn(rng.normal(size=power.shape)) * np.sqrt(power)).real


def edges_of(result):
    rows = (result.bands["map_a"] == 0) & (result.bands["map_b"] == 0)
    return np.append(result.bands["k_min"][rows], result.bands["k_max"][-1])


@pytest.mark.parametrize("kind", ["scalar", "beam", "shear"])
def test_two_bands_match_the_integral_of_the_dense_posterior(kind):
    rng = np.random.default_rng(0)
    shape, split, beam = (9, 10), 1.6, 1.2 if kind == "beam" else 0
    d1, d2, k = shear_kernels(shape)
    blur = np.exp(-((k * beam) ** 2) / (16 * np.log(2)))
    responses = [d1, d2] if kind == "shear" else [blur]
    mask, noise = rng.uniform(size=shape) > 0.2, rng.choice([1.0, 2.0], shape)
    modes = np.fft.fft2(draw(rng, np.where(k < split, 12, 0.3)))
    data = [np.fft.ifft2(modes * r).real + rng.normal(0, np.sqrt(noise)) for r in responses]
    result = field.spectrum(
        *data,
        noise_var=noise,
        mask=mask,
        edges=[0, split, 5],
        boundary="periodic",
        shear=kind == "shear",
        beam=beam,
        samples=6000,
    )

    y, x = np.nonzero(mask)
    values = np.concatenate([image[mask] for image in data])
    bands = [k < split, k >= split]
    parts = [
        np.block(
            [
                [np.fft.ifft2(band * a * b).real[y[:, None] - y, x[:, None] - x] for a in responses]
                for b in responses
            ]
        )
        for band in bands
    ]
    typical = np.sum(1 / noise[mask]) / np.sum(1 / noise[mask] ** 2)
    floors = [typical / np.mean(sum(r**2 for r in responses)[band]) for band in bands]
    ceilings = [100 * len(data) * values.var() / band.mean() for band in bands]
    roots = [(np.arange(50) + 0.5) * step for step in (0.16, 0.12 if beam else 0.06)]
    log_density = np.empty((50, 50))
    for index in np.ndindex(50, 50):
        powers = [root[i] ** 2 for root, i in zip(roots, index, strict=True)]
        total = np.diag(np.tile(noise[mask], len(data))) + np.tensordot(powers, parts, 1)
        likelihood = -(np.linalg.slogdet(total)[1] + values @ np.linalg.solve(total, values)) / 2
        prior = -np.log(np.add(powers, floors)) - np.divide(powers, ceilings)
        log_density[index] = likelihood + np.sum(prior + np.log(powers) / 2)
    density = np.exp(log_density - log_density.max())
    for band, root in enumerate(roots):
        marginal = density.sum(axis=1 - band)
        below = np.append(0, np.cumsum(marginal)) / marginal.sum()
        for name, share in (("q16", 0.16), ("median", 0.5), ("q84", 0.84)):
            position = np.sqrt(result.bands[name][band])
            assert np.interp(position, np.arange(51) * 2 * root[0], below) == pytest.approx(
                share, abs=0.035
            )


@pytest.mark.parametrize("boundary", ["periodic", pytest.param("open", marks=pytest.mark.slow)])
def test_intervals_hold_the_truth_as_often_as_they_claim(boundary):
    n, rng = 32, np.random.default_rng(1)
    grid = (n, n) if boundary == "periodic" else (256, 256)
    model = {"noise_var": rng.uniform(1, 2, (n, n)), "bands": 5, "boundary": boundary}
    edges = edges_of(field.spectrum(np.zeros((n, n)), samples=4, burn_in=0, **model))
    truth = np.array([60, 15, 4, 1, 0.4])
    power = truth[band_of(shear_kernels(grid)[2], edges)]
    held = []
    for seed in range(100):
        data = draw(rng, power)[:n, :n] + rng.normal(0, np.sqrt(model["noise_var"]))
        top, left = rng.integers(0, 20, 2)
        data[top : top + 12, left : left + 12] = np.nan
        bands = field.spectrum(data, samples=400, seed=seed, mean=0, **model).bands
        held.append((bands["q16"] < truth) & (truth < bands["q84"]))
    assert 0.62 <= np.mean(held) <= 0.74


def test_bands_mix_where_noise_dominates_and_where_signal_does():
    rng = np.random.default_rng(2)
    k = np.maximum(shear_kernels((64, 64))[2], 0.1)
    noise = rng.uniform(0.5, 3, k.shape)
    data = draw(rng, 0.05 * k**-5) + rng.normal(0, np.sqrt(noise))
    data[10:30, 20:50] = np.nan
    bands = field.spectrum(data, noise_var=noise, boundary="periodic", samples=600).bands
    assert bands["q84"][-1] < 0.15 < 500 < bands["q16"][0]
    assert bands["effective_samples"].min() > 150
    assert bands["r_hat"].max() < 1.05


@pytest.mark.parametrize("shear", [False, True])
def test_cross_powers_of_correlated_maps(shear):
    rng = np.random.default_rng(3)
    mixing = np.array([[2, 0, 0], [15, 10, 0], [-0.1, 0, 0.15]])
    signals = np.tensordot(mixing, rng.normal(size=(3, 48, 50)), 1)
    images = [image for s in signals for image in (shear_of(s) if shear else [s])]
    noises = np.repeat([1, 50, 0.01], len(images) // 3)
    result = field.spectrum(
        *(
            image + rng.normal(0, np.sqrt(n), image.shape)
            for image, n in zip(images, noises, strict=True)
        ),
        noise_var=tuple(noises),
        mask=tuple(rng.uniform(size=(len(images), 48, 50)) > 0.1),
        edges=[0, 2, 5],
        boundary="periodic",
        shear=shear,
        samples=400,
        save_every=100,
    )
    bands = result.bands
    truth = (mixing @ mixing.T)[bands["map_a"].astype(int), bands["map_b"].astype(int)]
    errors = (bands["median"] - truth) / (bands["q84"] - bands["q16"]) * 2
    assert len(errors) == 12
    assert np.abs(errors).max() < 3.5
    assert result.samples.shape == (4, 3, 48, 50)
    misses = np.mean((result.mean - signals) ** 2 / result.variance, axis=(1, 2))
    assert misses == pytest.approx(np.ones(3), abs=0.12)


@pytest.mark.parametrize("shape", [(360,), (97,), (6, 8, 9)])
def test_white_signals_on_other_grids_with_a_fitted_mean(shape):
    data = 500 + np.random.default_rng(4).normal(0, 3, shape)
    options = {"noise_var": 1, "bands": 1, "boundary": "periodic", "pixel_size": 2}
    with pytest.raises(skerry.InputError, match="--mean"):
        field.spectrum(data, **options)
    result = field.spectrum(data, mean="fit", **options)
    assert result.bands["median"][0] / 2 ** len(shape) == pytest.approx(data.var() - 1, rel=0.05)
    assert result.mean.mean() == pytest.approx(data.mean(), abs=0.02)


def test_threads_and_an_interrupt_do_not_change_the_result(tmp_path):
    data = np.random.default_rng(5).normal(0, 2, (20, 24))
    options = {"noise_var": 1, "bands": 3, "samples": 801, "save_every": 100}

    def interrupt(stage, fraction):
        if stage == "sampling" and fraction > 0:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        field.spectrum(data, output=tmp_path, progress=interrupt, threads=1, **options)
    resumed = field.spectrum(data, output=tmp_path, threads=3, **options)
    whole = field.spectrum(data, threads=2, **options)
    assert resumed.summary["resumed"] > 0
    assert np.array_equal(resumed.chains, whole.chains)
    assert np.array_equal(resumed.variance, whole.variance)
    assert np.array_equal(np.load(tmp_path / "samples.npy"), whole.samples)


def test_the_program_writes_bands_chains_and_a_plot(program):
    np.save("data.npy", np.random.default_rng(6).normal(0, 2, (16, 16)))
    command = "field spectrum data.npy --noise-var 1 --boundary periodic -o out"
    program(command, "--bands 12 --plot bands.png")
    bands = np.genfromtxt("out/bands.csv", delimiter=",", names=True)
    assert bands.dtype.names[:5] == ("k_min", "k_max", "median", "q16", "q84")
    assert np.array_equal(bands["k_min"][1:], bands["k_max"][:-1])
    assert bands["modes"].sum() == 256
    assert np.median(np.load("out/chains.npy"), axis=(0, 1)) == pytest.approx(bands["median"])
    assert Path("bands.png").stat().st_size > 0
    assert "--samples" in program.fails(command, "--samples 20", status=3)
    assert "--bands must be" in program.fails(command, "--bands 500")
    assert "has no mode" in program.fails(command, "--edges 0.4,0.41,0.42")
