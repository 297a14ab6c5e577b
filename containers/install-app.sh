#!/bin/sh
# Inside an image build: install-app.sh smri|eyetrack SOURCE_DIR. Installs one app and its pins in /opt/venv.
set -eu
app=$1
source=$2
apt-get update
apt-get install -y --no-install-recommends python3 python3-venv ca-certificates
rm -rf /var/lib/apt/lists/*
python3 -m venv /opt/venv
/opt/venv/bin/pip install --no-cache-dir --no-deps -r "$source/containers/requirements-$app.txt"
build=$(mktemp -d)
cp -R "$source/bids_asd" "$source/setup.cfg" "$source/pyproject.toml" "$source/README.md" "$source/LICENSE" "$source/NOTICE" "$build"
/opt/venv/bin/pip install --no-cache-dir --no-deps "$build"
# TensorFlow's C++ headers and libclang serve only to compile extensions.
rm -rf "$build" /opt/venv/lib/python3*/site-packages/tensorflow/include /opt/venv/lib/python3*/site-packages/clang
# Boutiques starts a login shell, which resets PATH.
ln -s "/opt/venv/bin/bids-asd-$app" /usr/local/bin/
