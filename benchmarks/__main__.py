"""Measures what docs/ reports, and prints it as Markdown: python -m benchmarks [PART...]"""

import argparse
import os
import platform
import tempfile
from pathlib import Path

from benchmarks import accuracy, commands, importing, reviewing, side_by_side
from benchmarks.harness import Bench

PARTS = side_by_side.PARTS | commands.PARTS | accuracy.PARTS | importing.PARTS | reviewing.PARTS
GROUPS = {"speed": side_by_side.PARTS, "commands": commands.PARTS, "accuracy": accuracy.PARTS}


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Parts: {' '.join([*GROUPS, *PARTS])}")
    parser.add_argument("parts", nargs="*", default=["speed"], metavar="PART")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep synthetic studies and outputs")
    given = parser.parse_args()
    names = [name for part in given.parts for name in GROUPS.get(part, [part])]
    if unknown := set(names) - set(PARTS):
        parser.error(f"no such part: {' '.join(unknown)}")
    data = os.environ.get("BIDS_ASD_TEST_DATA")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench((given.keep or Path(scratch)).resolve(), Path(data).resolve() if data else None)
        print(f"{platform.machine()}, {bench.n_cpus} processors, Python {platform.python_version()}")
        for name in names:
            try:
                for row in PARTS[name](bench):
                    print("| " + " | ".join(map(str, row)) + " |", flush=True)
            except bench.NoRealDataError:
                print(f"{name} needs BIDS_ASD_TEST_DATA")


if __name__ == "__main__":
    main()
