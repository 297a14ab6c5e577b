"""`bids-asd import-gaze` on a large export, and on the synthetic study as each program would export it."""

import shutil

import numpy as np
import pandas as pd

from benchmarks.accuracy import predictions
from bids_asd.demo.video import Film
from tests.eyetrack.importers import exports

N_PEOPLE = 100
# As many further columns as a Pro Lab export has with every box ticked, about 500 bytes a row.
FILLING = {f"Gaze direction {number} [DACS norm]": -0.12345 for number in range(38)}


def large_export(bench):
    """A Pro Lab export of 100 people, of 1 GB."""
    path = bench.folder / "large.tsv"
    if not path.exists():
        for person in range(N_PEOPLE):
            table = exports.pro_lab(exports.Viewing.made_up(f"P{person}", person, 20_000, 300)).assign(**FILLING)
            exports.write_table(path, [table], mode="a", header=not person)
    usage = bench.command("bids-asd", "import-gaze", path, bench.fresh("large-import"))
    yield usage.row(f"import-gaze, {N_PEOPLE} people in {path.stat().st_size / 1e9:.2f} GB")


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


PARTS = {part.__name__: part for part in (large_export, round_trip)}
