"""Reads exports in polars, and writes each eye's samples as gzipped tables. It checks and converts nothing.

Arguments: a Pro Lab file or a folder of ASC files, the folder to write, and the processors.
"""

import gzip
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl

source, target, n_cpus = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])
target.mkdir()


def write(name, samples, eyes):
    for number, columns in enumerate(eyes, 1):
        text = samples.select(columns).write_csv(separator="\t", include_header=False, null_value="n/a")
        (target / f"{name}_eye{number}.tsv.gz").write_bytes(gzip.compress(text.encode(), 3))
    return len(samples)


def asc(path):
    """Lines that are no samples become empty rows, and are dropped."""
    schema = dict.fromkeys("abcdefg", pl.Float64) | {"a": pl.Int64}
    lenient = {"ignore_errors": True, "truncate_ragged_lines": True, "extra_columns": "ignore", "quote_char": None}
    samples = pl.read_csv(path, separator="\t", has_header=False, schema=schema, skip_lines=6, **lenient)
    return write(path.stem, samples.drop_nulls("a"), [list("abcd"), list("aefg")])


with ThreadPoolExecutor(n_cpus) as threads:
    if source.is_dir():
        counts = threads.map(asc, sorted(source.glob("*.asc")))
    else:
        eyes = [
            ["Recording timestamp", *(f"Gaze point {side} {axis} [DACS px]" for axis in "XY")]
            for side in ("left", "right")
        ]
        wanted = ["Participant name", "Sensor", *dict.fromkeys([*eyes[0], *eyes[1]])]
        rows = pl.read_csv(source, separator="\t", decimal_comma=True, columns=wanted, quote_char=None)
        people = rows.drop_nulls("Sensor").partition_by("Participant name", as_dict=True)
        counts = threads.map(lambda key: write(key[0], people[key], eyes), people)
    print(json.dumps({"n_samples": sum(counts)}))
