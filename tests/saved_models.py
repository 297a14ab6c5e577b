"""Small models on synthetic data, which every later release must open, and the new people that they are tried on.

Make those of a new format version once, and never change them: python -m tests.saved_models
"""

import shutil
import tempfile
from pathlib import Path

from bids_asd.demo.gaze import Viewers
from bids_asd.demo.study import add_brains, add_gaze, write_study
from bids_asd.demo.video import Film
from bids_asd.smri.settings import CLASSIFIERS
from bids_asd.storage.models import FORMAT_VERSION
from tests.support import NO_DETECTORS, PROJECT, call, predictions_of, table_study, tsv

FIXTURES = PROJECT / "tests" / "fixtures"
LEARNERS = ("ann", "svm", "forest")
FILM = Film((128, 72), n_clips=2, clip_seconds=3, frame_rate=12)


def new_people(folder, app):
    table = ("--features-table", folder / "bids/derivatives/features.tsv", "--same-sites") if app == "smri" else ()
    return folder / "bids", table


def _write_study(root, n, seed):
    table = table_study(root, n, effect=1, seed=seed)
    tsv(table, 0).filter(regex="thickness").to_csv(table, sep="\t")
    people = tsv(root / "participants.tsv", 0)
    add_gaze(root, people, FILM, Viewers(effect=3, frequency=30, lost=(0, 0)), seed)
    return table


def main():
    folder = FIXTURES / f"format-{FORMAT_VERSION}"
    folder.mkdir()
    _write_study(folder / "bids", 2, seed=1)
    models = [("smri", name, ("--classifiers", name)) for name in CLASSIFIERS]
    models += [("eyetrack", name, ("--learner", name, *NO_DETECTORS)) for name in LEARNERS]
    models += [("eyetrack", "no-stimuli", ("--no-stimuli",))]
    models += [("smri", "target", ("--target", "age")), ("eyetrack", "target", ("--target", "age", *NO_DETECTORS))]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        table = _write_study(scratch / "bids", 12, seed=0)
        for app, kind, options in models:
            output, kept = scratch / f"{app}-{kind}", folder / f"{app}-{kind}"
            source = ("--features-table", table) if app == "smri" else ()
            assert call(app, scratch / "bids", output, "group", "--folds", 2, *source, *options) == 0
            shutil.copytree(output / "group/model", kept)
            root, source = new_people(folder, app)
            assert call(app, root, output, "group", "--model", kept, *source) == 0
            predictions_of(output, "group-applied").filter(["score", "predicted"]).to_csv(
                kept / "expected.tsv", sep="\t"
            )

        # A participant's stored features, whose reconstruction is then gone.
        add_brains(scratch / "brains", write_study(scratch / "brains", 1, 0))
        assert call("smri", scratch / "brains", scratch / "measured", "participant") == 0
        shutil.copytree(scratch / "measured/sub-001", folder / "smri-output/sub-001")

        one_person = ("participant", "--participant-label", "001", "--model", folder / "eyetrack-svm")
        assert call("eyetrack", folder / "bids", scratch / "mapped", *one_person) == 0
        shutil.copytree(scratch / "mapped/sub-001", folder / "eyetrack-output/sub-001")


if __name__ == "__main__":
    main()
