# Targets: eyetrack, and smri (the default). containers/build.sh builds both; docs/containers.md explains.
# FreeSurfer and the pinned libraries are built for x86-64, whatever machine builds the image.
ARG BASE_IMAGE=debian:bookworm-slim

FROM --platform=linux/amd64 ${BASE_IMAGE} AS eyetrack
# Empty for the makers' own addresses. A file in containers/downloads is file:///src/containers/downloads/NAME.
ARG FACE_WEIGHTS_URL=
ARG PEOPLE_WEIGHTS_URL=
# The two optional secrets carry a proxy's or a mirror's settings into this step, and not into the image.
RUN --mount=type=bind,target=/src --mount=type=secret,id=pipconf,target=/etc/pip.conf --mount=type=secret,id=cacert \
    sh /src/containers/install-app.sh eyetrack /src \
    && sh /src/containers/install-detectors.sh "$FACE_WEIGHTS_URL" "$PEOPLE_WEIGHTS_URL"
ENV BIDS_ASD_DETECTORS=/opt/detectors PYTHONNOUSERSITE=1 LANG=C.UTF-8
LABEL org.opencontainers.image.title=bids-asd-eyetrack
ENTRYPOINT ["bids-asd-eyetrack"]

FROM --platform=linux/amd64 ${BASE_IMAGE} AS smri
ARG FREESURFER_VERSION=7.4.1
ARG FREESURFER_URL=https://surfer.nmr.mgh.harvard.edu/pub/dist/freesurfer/${FREESURFER_VERSION}/freesurfer-linux-ubuntu22_amd64-${FREESURFER_VERSION}.tar.gz
ARG FREESURFER_SHA256=
RUN --mount=type=bind,source=containers,target=/src/containers \
    sh /src/containers/install-freesurfer.sh "$FREESURFER_URL" "$FREESURFER_SHA256"
RUN --mount=type=bind,target=/src --mount=type=secret,id=pipconf,target=/etc/pip.conf --mount=type=secret,id=cacert \
    sh /src/containers/install-app.sh smri /src
ENV FREESURFER_HOME=/opt/freesurfer PYTHONNOUSERSITE=1 LANG=C.UTF-8
LABEL org.opencontainers.image.title=bids-asd-smri
ENTRYPOINT ["bids-asd-smri"]
