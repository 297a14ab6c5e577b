"""BIDS Apps for autism research. docs/python.md describes the names here; every other name may change."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bids_asd.api.models import Model, load_model
    from bids_asd.api.results import Results, load_results
    from bids_asd.api.running import run
    from bids_asd.runtime.errors import AppError

__version__ = "0.1.0"
__all__ = ["AppError", "Model", "Results", "load_model", "load_results", "run"]

# Imported on first use, so that a command's --help does not wait for pandas.
_MODULES = {
    "AppError": "runtime.errors",
    "Model": "api.models",
    "Results": "api.results",
    "load_model": "api.models",
    "load_results": "api.results",
    "run": "api.running",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
