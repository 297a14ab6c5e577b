import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bids_asd

DIGESTS = """
from bids_asd.storage.source_digests import code_digest, logic_digest
print(code_digest(), logic_digest("bids_asd.eyetrack.stimulus.prepared"))
"""


@pytest.mark.parametrize(
    ("file", "old", "new", "changes_features"),
    [
        ("eyetrack/report/group.py", "\ndef ", "\nTITLE = 1\ndef ", False),
        ("eyetrack/stimulus/pyramid.py", "A steerable pyramid", "The pyramid", False),
        ("eyetrack/stimulus/pyramid.py", "\nN_SCALES,", "\n# A comment.\n\nN_SCALES,", False),
        ("eyetrack/stimulus/pyramid.py", "= 4, 3", "= 4, 2", True),
        ("eyetrack/stimulus/timeline.py", "BLACK = 24", "BLACK = 25", True),
        ("storage/cache.py", "allow_pickle=False, ", "", True),
    ],
)
def test_only_a_change_to_their_logic_throws_away_pixel_features(tmp_path, file, old, new, changes_features):
    def digests():
        return subprocess.check_output([sys.executable, "-c", DIGESTS], cwd=tmp_path, text=True).split()

    shutil.copytree(Path(bids_asd.__file__).parent, tmp_path / "bids_asd", ignore=shutil.ignore_patterns("__pycache__"))
    code, features = digests()
    source = tmp_path / "bids_asd" / file
    source.write_text(source.read_text().replace(old, new, 1))
    new_code, new_features = digests()
    assert new_code != code
    assert (new_features != features) == changes_features
