"""What recon-all needs before it starts: an installation, a licence, and images that it will accept."""

import gzip
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bids_asd.runtime.errors import DataError, MissingInputError, UsageError, listing
from bids_asd.storage.files import read_bytes, require_file

_UNDER_HOME = {
    "FSFAST_HOME": "fsfast",
    "FUNCTIONALS_DIR": "sessions",
    "LOCAL_DIR": "local",
    "MNI_DIR": "mni",
    "MINC_BIN_DIR": "mni/bin",
    "MINC_LIB_DIR": "mni/lib",
    "MNI_DATAPATH": "mni/data",
    "PERL5LIB": "mni/share/perl5",
    "MNI_PERL5LIB": "mni/share/perl5",
}


def find_home() -> Path:
    """FreeSurfer's folder: FREESURFER_HOME, or else the one whose recon-all is on PATH."""
    home = None
    if named := os.environ.get("FREESURFER_HOME"):
        home = Path(named).absolute()
    elif program := shutil.which("recon-all"):
        home = Path(program).resolve().parent.parent
    if home is None or not os.access(home / "bin" / "recon-all", os.X_OK):
        raise MissingInputError(
            "recon-all must run, but FreeSurfer was not found. Set FREESURFER_HOME, use the smri image, "
            "or supply finished reconstructions with --fs-subjects-dir."
        )
    return home


def major_version(home: Path) -> int:
    """The major version of the FreeSurfer in `home`, taken to be 7 if its build stamp does not say."""
    stamp = home / "build-stamp.txt"
    found = re.search(rb"-v?(\d+)\.\d+\.\d+", stamp.read_bytes()) if stamp.is_file() else None
    return int(found[1]) if found else 7


def find_licence(flag: Path | None) -> Path:
    """The FreeSurfer licence: the `flag` --fs-license-file, FS_LICENSE, or else the one in FreeSurfer's folder.

    One that is named but absent is an error, and no other is tried.
    """
    named = flag or os.environ.get("FS_LICENSE")
    program = Path(shutil.which("recon-all") or "/")
    home = Path(os.environ.get("FREESURFER_HOME") or program.resolve().parent.parent)
    found = named or next((path for path in (home / "license.txt", home / ".license") if path.exists()), None)
    if found is None:
        raise MissingInputError(
            "recon-all must run, and needs a FreeSurfer licence (free from "
            "https://surfer.nmr.mgh.harvard.edu/registration.html). Give it with --fs-license-file."
        )
    try:
        content = read_bytes(Path(found), 2**20)
    except MissingInputError as error:
        raise MissingInputError(f"The FreeSurfer licence {error}") from None
    if not content.strip():
        raise DataError(f"The FreeSurfer licence {found} is empty. Give the file that you received on registering.")
    return Path(found).absolute()


def require_plain_path(path: Path, remedy: str) -> None:
    """Stop if the path has a character that would need quoting, since recon-all quotes nothing."""
    if not re.fullmatch(r"[\w/.+,:@%=-]+", str(path)):
        raise UsageError(f"recon-all cannot work in {path}: the path has a space or a special character. {remedy}.")


def environment(home: Path, licence: Path, subjects_dir: Path) -> dict[str, str]:
    """The environment variables to run recon-all with.

    Almost none of the user's are passed on: recon-all writes its environment into the output, and DEBUG makes it write
    gigabytes.
    """
    passed_on = {name: os.environ[name] for name in ("FS_V8_XOPTS", "LD_LIBRARY_PATH") if name in os.environ}
    return {
        **passed_on,
        **{name: str(home / folder) for name, folder in _UNDER_HOME.items()},
        "FREESURFER_HOME": str(home),
        "FREESURFER": str(home),
        "FS_LICENSE": str(licence),
        "SUBJECTS_DIR": str(subjects_dir),
        "PATH": f"{home}/bin:{home}/tktools:{home}/mni/bin:/usr/local/bin:/usr/bin:/bin",
        "OS": "Linux",
        "FS_OVERRIDE": "0",
        "FIX_VERTEX_AREA": "",
        "FSF_OUTPUT_FORMAT": "nii.gz",
        "USER": "bids-asd",
        "LC_ALL": "C",
    }


def image_flags(stem: str, images: Sequence[Path]) -> list[str]:
    """The recon-all flags that the images of the scan `stem` need, or an error if recon-all would refuse them."""
    if re.search("-(version|help)", stem):
        raise DataError(f"recon-all takes {stem} for a request for its version or help. Rename the participant.")
    grids = {_read_grid(path) for path in images}
    if len(grids) > 1:
        raise DataError(
            f"{listing(images)} differ in size or resolution, so recon-all cannot combine them. "
            "Choose among them with --bids-filter-file."
        )
    shape, voxel_sizes = grids.pop()
    field_of_view = np.multiply(shape, voxel_sizes).max()
    return ["-cw256"] if field_of_view > 256 else []


def _read_grid(path: Path) -> tuple[tuple[int, ...], tuple[float, ...]]:
    """An image's shape and its voxel sizes in mm, or an error unless it is one whole 3D volume."""
    import nibabel

    require_file(path)
    try:
        header = nibabel.Nifti1Image.from_filename(path).header
        shape = header.get_data_shape()
        voxel_sizes = header.get_zooms()
        opener = gzip.open if path.suffix == ".gz" else open
        with opener(path, "rb") as stream:
            stream.seek(int(np.prod(shape)) * header.get_data_dtype().itemsize)
            if not stream.read(1):
                raise EOFError("it ends early")
    except Exception as error:  # nibabel and zlib each have their own kinds
        raise DataError(f"{path} is not a readable NIfTI image ({error}). Copy it again.") from None
    if len(shape) < 3 or np.prod(shape[3:]) > 1:
        raise DataError(f"{path} has the shape {shape}, and recon-all needs one 3D volume. Split or replace it.")
    return shape[:3], tuple(round(float(size), 2) for size in voxel_sizes[:3])
