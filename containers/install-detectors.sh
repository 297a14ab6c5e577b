#!/bin/sh
# Inside an image build, after install-app.sh: install-detectors.sh [FACE_ADDRESS] [PEOPLE_ADDRESS].
# An empty address means the maker's own. Whatever the address, the file must have the known SHA-256.
set -eu
/opt/venv/bin/python - "${1:-}" "${2:-}" <<'PYTHON'
import sys
import urllib.request
from pathlib import Path

from bids_asd.eyetrack.stimulus.weights import WEIGHTS, locate

folder = Path("/opt/detectors")
folder.mkdir()
for weights, address in zip(WEIGHTS.values(), sys.argv[1:]):
    urllib.request.urlretrieve(address or weights.address, folder / weights.name)
locate(list(WEIGHTS), folder)
PYTHON
chmod -R a+rX /opt/detectors
