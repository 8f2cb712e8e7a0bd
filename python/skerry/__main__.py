"""Runs the native `skerry` program, which the package carries."""

import os
import sys
from pathlib import Path


def main() -> None:
    os.execv(Path(__file__).with_name("skerry"), ["skerry", *sys.argv[1:]])


if __name__ == "__main__":
    main()
