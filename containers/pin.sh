#!/bin/sh
# Pins the requirements of CI and of both images from setup.cfg, for Python 3.11 on x86-64 Linux. Needs uv.
set -eu
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
pin() { uv pip compile --quiet --no-header --no-annotate --python-version 3.11 --python-platform x86_64-manylinux_2_36 "$@"; }
needs() { python3 -c '
import configparser, sys
setup = configparser.ConfigParser()
setup.read("setup.cfg")
print(setup["options"]["install_requires"], *(setup["options.extras_require"][extra] for extra in sys.argv[1:]))
' "$@"; }

needs test dev | pin - > "$scratch/ci.txt"
needs dask | grep -Ev 'tensorflow|opencv|pooch|eyelinkio|orjson|^av' | pin - --constraint "$scratch/ci.txt" > containers/requirements-smri.txt
needs dask | grep -Ev 'nipype|nibabel|xgboost' | pin - --constraint "$scratch/ci.txt" > containers/requirements-eyetrack.txt
cp "$scratch/ci.txt" containers/requirements-ci.txt
