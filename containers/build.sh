#!/bin/bash
# Builds both images, and both SIF files in SIF_DIR: containers/build.sh SIF_DIR
#
#   ENGINE          docker (the default) or podman, with any options of its own
#   BUILD_OPTIONS   more options for the engine's build, such as --secret or --network
#   SIF_OPTIONS     more options for mksquashfs
#   SIF_USER        run Apptainer as this ordinary user, when this script runs as root
#   BASE_IMAGE, FREESURFER_VERSION, FREESURFER_URL, FREESURFER_SHA256, FACE_WEIGHTS_URL, PEOPLE_WEIGHTS_URL
#                   passed on as build arguments, if set
set -euo pipefail
mkdir -p "${1:?usage: containers/build.sh SIF_DIR}"
sif_dir=$(realpath "$1")
cd "$(dirname "$0")/.."
source containers/tools.sh

arguments=()
for name in BASE_IMAGE FREESURFER_VERSION FREESURFER_URL FREESURFER_SHA256 FACE_WEIGHTS_URL PEOPLE_WEIGHTS_URL; do
    [ -z "${!name:-}" ] || arguments+=(--build-arg "$name=${!name}")
done
[ -z "${SIF_USER:-}" ] || chown "$SIF_USER" "$sif_dir"

for app in smri eyetrack; do
    image=bids-asd-$app
    $ENGINE build ${BUILD_OPTIONS:-} "${arguments[@]}" --platform linux/amd64 --target $app \
        --tag $image --tag $image:"$VERSION" .
    rm -f "$sif_dir/$image.tar"
    $ENGINE save --output "$sif_dir/$image.tar" $image:"$VERSION"
    chmod a+r "$sif_dir/$image.tar"
    as_user apptainer build --force ${SIF_OPTIONS:+--mksquashfs-args "$SIF_OPTIONS"} \
        "$sif_dir/$image.sif" "docker-archive:$sif_dir/$image.tar"
    rm "$sif_dir/$image.tar"
done
