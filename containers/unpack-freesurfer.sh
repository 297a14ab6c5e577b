#!/bin/sh
# unpack-freesurfer.sh ARCHIVE HOME. Unpacks what recon-all needs of a FreeSurfer archive into the new folder HOME.
set -eu
archive=$1
home=$2
unpacked=$(mktemp -d "$home.XXXXXX")
trap 'rm -rf "$unpacked"' EXIT
# recon-all stops if one of some 70 programs is missing, and needs subjects/fsaverage. So only data and viewers go.
tar -xzf "$archive" -C "$unpacked" --no-same-owner \
    --exclude='*/average/mult-comp-cor' --exclude='*/lib/cuda' --exclude='*/lib/qt' --exclude='*/trctrain' \
    --exclude='*/bin/freeview' --exclude='*/subjects/V1_average' --exclude='*/subjects/bert' \
    --exclude='*/subjects/cvs_avg35*' --exclude='*/subjects/fsaverage[3-6]' --exclude='*/subjects/fsaverage_sym'
# Nothing is stripped from the names, which begin with ./freesurfer/ in 7.4.1 and with freesurfer/ before it.
set -- "$unpacked"/*/bin/recon-all
if [ $# -ne 1 ] || [ ! -x "$1" ]; then
    echo "The archive has no freesurfer/bin/recon-all. Check FREESURFER_URL." >&2
    exit 1
fi
mv -T "${1%/bin/recon-all}" "$home"
rm -f "$home/license.txt" "$home/.license"
chmod -R a+rX "$home"
