"""`bids-asd import-gaze` on a large export, and on the synthetic study as each program would export it."""

import gzip
import shutil
from operator import itemgetter

import numpy as np
import pandas as pd

from benchmarks.accuracy import predictions
from benchmarks.harness import row
from bids_asd.demo.video import Film
from bids_asd.eyetrack.importers.reading import export_files
from tests.eyetrack.importers import exports

# As many further columns as a Pro Lab export has with every box ticked, about 500 bytes a row.
FILLING = {f"Gaze direction {number} [DACS norm]": -0.12345 for number in range(38)}


def _pro_lab_export(bench, n_people):
    """One file, of 10 MB a person."""
    path = bench.folder / f"pro-lab-{n_people}.tsv"
    if not path.exists():
        for person in range(n_people):
            table = exports.pro_lab(exports.Viewing.made_up(f"P{person}", person, 20_000, 300)).assign(**FILLING)
            exports.write_table(path, [table], mode="a", header=not person)
    return path


def _asc_exports(bench, n_people):
    """A file for each person, of five minutes of both eyes at 1,000 Hz."""
    folder = bench.folder / f"asc-{n_people}"
    if not folder.exists():
        for person in range(n_people):
            viewing = exports.Viewing.made_up(f"P{person}", person, 300_000, 1000)
            exports.write_asc(folder / f"sub-{person}.asc", exports.asc(viewing))
    return folder


def _beside_polars(bench, kind, source):
    readings = [bench.peer("polars", source, bench.fresh("read"), bench.n_cpus) for _ in range(2)]
    theirs, read = min(readings, key=itemgetter(0))
    memory = bench.command("bids-asd", "import-gaze", source, bench.fresh("imported")).megabytes
    ours = min(bench.seconds("bids-asd", "import-gaze", source, bench.fresh("imported")) for _ in range(2))
    written = bench.folder.glob("imported/sub-*/**/*eye1_physio.tsv.gz")
    n_samples = sum(gzip.decompress(path.read_bytes()).count(b"\n") for path in written)
    megabytes = sum(path.stat().st_size for path in export_files(source)) / 1e6
    agreement = f"{read['n_samples']:,} and {n_samples:,} samples; we need {memory:,.0f} MB"
    return row(
        f"Importing {megabytes:,.0f} MB of {kind}", theirs, ours, 1 / 1.5, agreement, read["n_samples"] == n_samples
    )


def large_exports(bench):
    """Both sides are whole processes."""
    yield _beside_polars(bench, "Pro Lab", _pro_lab_export(bench, 10 if bench.is_quick else 100))
    yield _beside_polars(bench, "ASC", _asc_exports(bench, 2 if bench.is_quick else 20))


def round_trip(bench):
    """The predictions from each program's export of a study at 300 Hz, against those from its BIDS form."""
    original = bench.viewers(Film())
    options = ("--skip-features", "face", "people", "--repeats", 1)
    direct = bench.summary("eyetrack", original, "direct", *options)
    expected = predictions(bench.folder / "direct")
    yield "Export", f"AUC (BIDS form: {direct['auc']:.4f})", "Largest change of a score", "Labels changed"
    for program in ("pro_lab", "studio_3", "asc"):
        source, root = bench.fresh("exported"), bench.fresh("imported")
        for person in expected.index:
            files = sorted((original / person).rglob("*.tsv.gz"))
            eyes = np.array([pd.read_csv(path, sep="\t", header=None).to_numpy()[:, 1:] for path in files])
            viewing = exports.Viewing(person.removeprefix("sub-"), eyes, 300, "split0.mp4")
            if program == "asc":
                exports.write_asc(source / f"{person}.asc", exports.asc(viewing, Film().frame_rate))
            else:
                exports.write_table(source / f"{person}.tsv", [getattr(exports, program)(viewing)])
        bench.command("bids-asd", "import-gaze", source, root, "--stimuli-dir", original / "stimuli", *exports.SCREEN)
        shutil.copy(original / "participants.tsv", root)
        area = bench.summary("eyetrack", root, program, *options)["auc"]
        change = (predictions(bench.folder / program) - expected[["score", "predicted"]]).abs()
        yield program, f"{area:.4f}", f"{change['score'].max():.4f}", int(change["predicted"].sum())


PARTS = {part.__name__: part for part in (large_exports, round_trip)}
