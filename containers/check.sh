#!/bin/bash
# Builds both images and both SIF files, then runs both levels of both apps in each, as a cluster would: an unknown
# user, a read-only root and input, no home, no network and a 64 MB /tmp.
#
#   containers/check.sh WORK_DIR
#
# It needs bids-asd installed, for the synthetic study, and takes build.sh's variables. Also:
#   STAND_IN=1          put the tests' stand-in recon-all in the image, and reconstruct someone with it
#   RUN_OPTIONS         more options for the engine's run
#   APPTAINER_OPTIONS   more options for apptainer run, such as --unsquash
set -euo pipefail
mkdir -p "${1:?usage: containers/check.sh WORK_DIR}"
work=$(realpath "$1")
cd "$(dirname "$0")/.."
source containers/tools.sh

if [ -n "${STAND_IN:-}" ]; then
    mkdir -p containers/downloads
    # As in FreeSurfer 7.4.1's archive, every name begins with ./freesurfer/.
    tar -czf containers/downloads/stand-in.tar.gz -C tests --transform 's,^stand_in,./freesurfer,' stand_in
    export FREESURFER_URL=file:///src/containers/downloads/stand-in.tar.gz
fi
containers/build.sh "$work"

run=$(mktemp -d "$work/run.XXXXXX")
python3 - "$run" <<'PYTHON'
import os
import sys
from pathlib import Path

from bids_asd.demo.study import Film, Viewers, add_brains, add_gaze, write_study

study = Path(sys.argv[1], "data")
people = write_study(study, 12, 12, n_sites=1)
add_brains(study, people)
add_gaze(study, people, Film(n_clips=3, clip_seconds=3), Viewers())
if os.environ.get("STAND_IN"):
    (study / "derivatives/freesurfer/sub-001").rename(Path(sys.argv[1], "set-aside"))
    (study / "derivatives/license.txt").write_text("not a real licence\n")
PYTHON
chmod -R a+rX "$run"

in_image() {
    $ENGINE run ${RUN_OPTIONS:-} --rm --user 12345:12345 --read-only --network none --tmpfs /tmp:size=64m \
        --env HOME=/nonexistent -v "$run/data:/data:ro" -v "$out:/out" "bids-asd-$app" "$@"
}
in_sif() {
    as_user apptainer run ${APPTAINER_OPTIONS:-} --containall --cleanenv --no-home --net --network none \
        -B "$run/data:/data:ro" -B "$out:/out" "$work/bids-asd-$app.sif" "$@"
}

for app in smri eyetrack; do
    licence=()
    [ $app = eyetrack ] || [ -z "${STAND_IN:-}" ] || licence=(--fs-license-file /data/derivatives/license.txt)
    for container in in_image in_sif; do
        out=$run/$app-$container
        mkdir -m 777 "$out"
        $container /data /out participant --participant-label 001 002 "${licence[@]}"
        $container /data /out group
        test "$(wc -l < "$out/group/predictions.tsv")" -gt 20
        if grep -q 'could not finish' "$out/group.html"; then echo "the validator failed in $app" >&2; exit 1; fi
    done
    cmp "$run/$app"-{in_image,in_sif}/group/predictions.tsv
    echo "bids-asd-$app: image $(($($ENGINE image inspect --format '{{.Size}}' bids-asd-$app) / 1000000)) MB," \
        "SIF $(($(stat -c %s "$work/bids-asd-$app.sif") / 1000000)) MB"
done
echo "Both apps ran at both levels, in the images and in the SIF files."
