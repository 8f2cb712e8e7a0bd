"""Writes visibility files with other libraries than Skerry's code, and sums them directly."""

import tarfile

import numpy as np
from astropy.io import fits
from casacore import tables

LIGHT = 299792458.0
ARCSEC = np.pi / 180 / 3600
CASA_CODES = {"I": 1, "RR": 5, "RL": 6, "LR": 7, "LL": 8, "XX": 9, "XY": 10, "YX": 11, "YY": 12}
START = 5.1e9


def unpacked(public_data, name, folder):
    """The path of a public file; an archive is unpacked in `folder`."""
    path = public_data / "radio" / name
    if not name.endswith("gz"):
        return path
    with tarfile.open(path) as archive:
        archive.extractall(folder, filter="data")
    return next(folder.glob("[!.]*.[mM][sS]"))


def table(path, **options):
    return tables.table(str(path), ack=False, **options)


def column(path, name):
    with table(path) as opened:
        return opened.getcol(name)


def random_rows(channels, correlations, antennas=5, times=3, seed=0):
    """Every pair of antennas, autocorrelations too, as the columns of a Measurement Set."""
    rng = np.random.default_rng(seed)
    pairs = np.tile(np.transpose(np.triu_indices(antennas)), (times, 1))
    shape = (len(pairs), channels, correlations)
    return {
        "TIME": START + 10.0 * np.repeat(np.arange(times), len(pairs) // times),
        "ANTENNA1": pairs[:, 0],
        "ANTENNA2": pairs[:, 1],
        "UVW": rng.normal(0, 300, (len(pairs), 3)),
        "DATA": (rng.normal(size=shape) + 1j * rng.normal(size=shape)).astype(np.complex64),
        "WEIGHT": rng.uniform(1, 2, (len(pairs), correlations)).astype(np.float32),
        "FLAG": np.zeros(shape, bool),
    }


def write_set(path, windows, fields=1, antennas=5):
    """`windows` holds (frequencies, correlations, columns). Their rows take turns in time."""
    kinds = {"DATA": "complex", "CORRECTED_DATA": "complex", "WEIGHT_SPECTRUM": "float"}
    extra = [
        tables.makearrcoldesc(name, 0, ndim=2, valuetype=kind)
        for name, kind in kinds.items()
        if name in windows[0][2]
    ]
    with tables.default_ms(str(path), tables.maketabdesc(extra)) as main:
        order = sorted(
            (time, number, row)
            for number, (_, _, columns) in enumerate(windows)
            for row, time in enumerate(columns["TIME"])
        )
        main.addrows(len(order))
        for place, (_, number, row) in enumerate(order):
            main.putcell("DATA_DESC_ID", place, number)
            for name, values in windows[number][2].items():
                main.putcell(name, place, values[row])
    subtables = {
        "ANTENNA": [{"NAME": f"A{i}", "POSITION": [6e6, i, 0.0]} for i in range(antennas)],
        "FIELD": [{"NAME": f"F{i}", "PHASE_DIR": np.array([[i, -0.5]])} for i in range(fields)],
        "SPECTRAL_WINDOW": [
            {"CHAN_FREQ": np.array(window[0]), "CHAN_WIDTH": np.full(len(window[0]), 1e6)}
            for window in windows
        ],
        "POLARIZATION": [
            {"CORR_TYPE": np.array([CASA_CODES[name] for name in window[1]])} for window in windows
        ],
        "DATA_DESCRIPTION": [
            {"SPECTRAL_WINDOW_ID": i, "POLARIZATION_ID": i} for i in range(len(windows))
        ],
    }
    for name, rows in subtables.items():
        with table(path / name, readonly=False) as subtable:
            subtable.addrows(len(rows))
            for row, cells in enumerate(rows):
                for key, value in cells.items():
                    subtable.putcell(key, row, value)
    return path


def write_uvfits(path, columns, weights, offsets, step=1e6):
    """RR, LL, RL and LR, with the channels dealt to IFs that lie at `offsets` from 1 GHz."""
    values = columns["DATA"]
    cube = np.stack([values.real, values.imag, weights], -1)
    cube = cube.reshape(len(values), 1, 1, len(offsets), -1, 4, 3).astype(np.float32)
    days = columns["TIME"] / 86400
    baselines = 256 * (columns["ANTENNA1"] + 1) + columns["ANTENNA2"] + 1
    parameters = [*columns["UVW"].T / LIGHT, baselines, np.floor(days) + 2400000.5, days % 1]
    names = ["UU---SIN", "VV---SIN", "WW---SIN", "BASELINE", "DATE", "DATE"]
    groups = fits.GroupsHDU(fits.GroupData(cube, parnames=names, pardata=parameters, bitpix=-32))
    axes = [("COMPLEX", 1, 1), ("STOKES", -1, -1), ("FREQ", 1e9, step), ("IF", 1, 1)]
    for number, axis in enumerate([*axes, ("RA", 30, 1), ("DEC", -20, 1)], 2):
        for key, value in zip(("CTYPE", "CRVAL", "CDELT", "CRPIX"), (*axis, 1), strict=True):
            groups.header[f"{key}{number}"] = value
    count = columns["ANTENNA2"].max() + 1
    stations = [
        fits.Column("ANNAME", "8A", array=[f"A{i}" for i in range(count)]),
        fits.Column("STABXYZ", "3D", array=np.ones((count, 3))),
        fits.Column("NOSTA", "1J", array=np.arange(count) + 1),
    ]
    bands = [
        fits.Column("FRQSEL", "1J", array=[1]),
        fits.Column("IF FREQ", f"{len(offsets)}D", array=[offsets]),
        fits.Column("CH WIDTH", f"{len(offsets)}E", array=[[step] * len(offsets)]),
    ]
    extensions = [
        fits.BinTableHDU.from_columns(cells, name=name)
        for name, cells in (("AIPS AN", stations), ("AIPS FQ", bands))
    ]
    fits.HDUList([groups, *extensions]).writeto(path)
    return path


def fringes(uvw, frequencies, east, north):
    """The visibilities of 1 Jy at those direction cosines, as [row, channel]."""
    delays = uvw @ [east, north, np.sqrt(1 - east**2 - north**2) - 1] / LIGHT
    return np.exp(2j * np.pi * np.outer(delays, frequencies))


def dirty_value(data, east, north):
    """Stokes I under natural weights, and the count of visibilities that took part."""
    hands = [i for i, name in enumerate(data.correlations) if name[0] == name[1]]
    weights = data.weights[..., hands].astype(float)
    used = (weights > 0).all(-1) & (data.antennas[:, :1] != data.antennas[:, 1:])
    combined = 4 / (1 / weights[used]).sum(-1)
    turned = (
        data.values[..., hands][used].mean(-1)
        / (fringes(data.uvw, data.frequencies, east, north)[used])
    )
    return combined @ turned.real / combined.sum(), used.sum()
