#!/usr/bin/env python3
"""Builds the firmware, runs it under QEMU, and prints what it reports as JSON.

SEQUENCES is a file with one sequence to a line. With --image, they are reads to classify.
Without it, the paper's Algorithm 1 trains a ring on each but the last, and searches for the last.
"""

import argparse
import itertools
import json
import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
JOB_FLASH, MODEL_FLASH = 0x80100000, 0x84000000
FORMATS = {"float32": (0, 32), "float16": (1, 16), "bfloat16": (2, 16), "e5m2": (3, 8)}
FORMATS |= {"e4m3": (4, 8)} | {f"fixed{bits}": (5, bits) for bits in range(8, 33)}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sequences", type=Path, metavar="SEQUENCES")
    parser.add_argument("--image", type=Path, help="from `skerry genome export`")
    parser.add_argument("--harts", type=int, choices=range(1, 9), default=8)
    parser.add_argument("--count", action="store_true", help="count each hart's instructions")
    parser.add_argument("--neurons", type=int, default=128)
    parser.add_argument("--format", choices=FORMATS, default="float32", metavar="FORMAT")
    parser.add_argument("--split", choices=["neurons", "maps"], default="neurons")
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def pack_job(options: argparse.Namespace) -> bytes:
    """The layout of Job in job.hpp."""
    sequences = options.sequences.read_bytes().splitlines()
    if sequences and sequences[0].startswith((b">", b"@", b"\x1f\x8b")):
        sys.exit(f"{options.sequences} must hold bare sequences, one to a line")
    words = [1 if options.image else 2, options.harts, options.count, len(sequences)]
    words += [options.neurons, *FORMATS[options.format], options.split == "maps", options.seed]
    words += itertools.accumulate(map(len, sequences), initial=0)
    job = struct.pack(f"<{len(words)}I", *words) + b"".join(sequences)
    if len(job) > MODEL_FLASH - JOB_FLASH:
        sys.exit(f"{options.sequences} is larger than the 63 MiB of flash for a job")
    return job


def emulate(options: argparse.Namespace) -> str:
    subprocess.run(["make", "--silent", "-C", HERE], check=True, stdout=sys.stderr)
    command = ["qemu-system-riscv32", "-M", "virt", "-m", "256M", "-bios", "none", "-nodefaults"]
    command += ["-display", "none", "-serial", "stdio"]
    command += ["-kernel", str(HERE.parent / "build" / "firmware.elf")]
    command += ["-icount", "shift=0"] if options.count else ["-smp", str(options.harts)]
    flash = {JOB_FLASH: pack_job(options)}
    if options.image:
        flash[MODEL_FLASH] = options.image.read_bytes()
    with tempfile.TemporaryDirectory() as folder:
        for address, contents in flash.items():
            Path(folder, str(address)).write_bytes(contents)
            command += ["-device", f"loader,file={address},addr={address},force-raw=on"]
        result = subprocess.run(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, encoding="utf-8"
        )
    if result.returncode != 0:
        sys.exit(f"the firmware stopped: {result.stdout.rpartition(chr(9))[2].strip()}")
    return result.stdout


def parse_report(text: str, harts: int) -> dict[str, Any]:
    report: dict[str, Any] = {"calls": [], "rings": [], "instructions": {}}
    places = itertools.cycle(range(harts))
    for kind, *fields in (line.split("\t") for line in text.split("\n")[:-1]):
        if kind == "call":
            report["calls"].append({"label": fields[0], "best": fields[1], "score": int(fields[2])})
        elif kind == "ring":
            report["rings"].append({"checksum": int(fields[0]), "distance": int(fields[1]) / 2**24})
        elif kind == "stage":
            empty = {"serial": 0, "longest_path": 0, "by_hart": [0] * harts}
            stage = report["instructions"].setdefault(fields[0], empty)
            stage["serial"] += int(fields[1])
            stage["longest_path"] += int(fields[1]) + int(fields[2])
        else:
            stage["by_hart"][next(places)] += int(fields[0])
    return report


if __name__ == "__main__":
    arguments = parse_arguments()
    try:
        print(json.dumps(parse_report(emulate(arguments), arguments.harts)))
    except (OSError, struct.error) as error:
        sys.exit(str(error))
