"""Cortical morphometry, neuro-atlases and classifiers (Ali et al. 2022)."""

from typing import Any

__all__ = ["RFECV"]


def __getattr__(name: str) -> Any:
    # scikit-learn takes a second to import, and the participant level does not need it.
    if name == "RFECV":
        from bids_asd.smri.model.rfecv import RFECV

        return RFECV
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
