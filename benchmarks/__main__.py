"""Measures what docs/ reports, and prints it as Markdown: python -m benchmarks [PART...]"""

import argparse
import os
import platform
import tempfile
from pathlib import Path

from benchmarks import accuracy, brains, commands, gaze, growth, importing, reviewing, selection, video
from benchmarks.harness import Bench

MODULES = selection, brains, gaze, video, importing, commands, growth, accuracy, reviewing
PARTS = {name: part for module in MODULES for name, part in module.PARTS.items()}
SIDE_BY_SIDE = [*selection.PARTS, *brains.PARTS, *gaze.PARTS, "large_exports", *video.PARTS]
GROUPS = {
    "quick": [*SIDE_BY_SIDE, "tiny"],
    "speed": SIDE_BY_SIDE,
    "commands": commands.PARTS,
    "growth": growth.PARTS,
    "accuracy": accuracy.PARTS,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Parts: {' '.join([*GROUPS, *PARTS])}")
    parser.add_argument("parts", nargs="*", default=["quick"], metavar="PART")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep synthetic studies and outputs")
    given = parser.parse_args()
    names = [name for part in given.parts for name in GROUPS.get(part, [part])]
    if unknown := set(names) - set(PARTS):
        parser.error(f"no such part: {' '.join(unknown)}")
    data = os.environ.get("BIDS_ASD_TEST_DATA")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(
            (given.keep or Path(scratch)).resolve(), Path(data).resolve() if data else None, "quick" in given.parts
        )
        print(f"{platform.machine()}, {bench.n_cpus} processors, Python {platform.python_version()}")
        for name in names:
            try:
                for row in PARTS[name](bench):
                    print("| " + " | ".join(map(str, row)) + " |", flush=True)
            except bench.LackError as error:
                print(f"{name} needs {error}")


if __name__ == "__main__":
    main()
