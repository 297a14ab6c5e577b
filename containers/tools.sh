# Shared by build.sh and check.sh.
ENGINE=${ENGINE:-docker}
VERSION=$(sed -n 's/^__version__ = "\(.*\)"/\1/p' bids_asd/__init__.py)

as_user() {
    if [ -n "${SIF_USER:-}" ]; then runuser -u "$SIF_USER" -- env PATH="$PATH" "$@"; else "$@"; fi
}
