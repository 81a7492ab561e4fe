"""`python train.py ARGS` is `fitpath train ARGS`, with the configs beside this file."""

import sys
from pathlib import Path

from fitpath.cli.main import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]], conf=Path(__file__).resolve().parent / "conf")
