#!/bin/sh
# Inside an image build: install-freesurfer.sh ADDRESS [SHA256]. Unpacks FreeSurfer in /opt/freesurfer.
set -eu
address=$1
checksum=${2:-}
apt-get update
apt-get install -y --no-install-recommends curl ca-certificates tcsh bc perl binutils \
    libgomp1 libquadmath0 libglu1-mesa libxmu6 libxt6
rm -rf /var/lib/apt/lists/*
archive=$(mktemp)
curl --fail --silent --show-error --location --retry 3 --output "$archive" "$address"
[ -z "$checksum" ] || echo "$checksum  $archive" | sha256sum --check --quiet
sh "$(dirname "$0")/unpack-freesurfer.sh" "$archive" /opt/freesurfer
rm "$archive"
sh "$(dirname "$0")/check-libraries.sh" /opt/freesurfer
