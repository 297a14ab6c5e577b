#!/bin/sh
# Inside an image build: install-freesurfer.sh ADDRESS [SHA256]. Unpacks FreeSurfer in /opt/freesurfer.
set -eu
address=$1
checksum=${2:-}
apt-get update
apt-get install -y --no-install-recommends curl ca-certificates tcsh bc perl libgomp1 binutils libglu1-mesa libxmu6 libxt6
rm -rf /var/lib/apt/lists/*
archive=$(mktemp)
curl --fail --silent --show-error --location --retry 3 --output "$archive" "$address"
[ -z "$checksum" ] || echo "$checksum  $archive" | sha256sum --check --quiet
mkdir -p /opt/freesurfer
# recon-all stops if one of some 70 programs is missing, and needs subjects/fsaverage. So only data and viewers go.
tar -xzf "$archive" -C /opt/freesurfer --strip-components=1 --no-same-owner \
    --exclude='*/average/mult-comp-cor' --exclude='*/lib/cuda' --exclude='*/lib/qt' --exclude='*/trctrain' \
    --exclude='*/bin/freeview' --exclude='*/subjects/V1_average' --exclude='*/subjects/bert' \
    --exclude='*/subjects/cvs_avg35*' --exclude='*/subjects/fsaverage[3-6]' --exclude='*/subjects/fsaverage_sym' \
    --exclude='freesurfer/license.txt' --exclude='freesurfer/.license'
rm "$archive"
chmod -R a+rX /opt/freesurfer
test -x /opt/freesurfer/bin/recon-all
