"""Digests of this package's own source. Installs from git share a version number, so cached work is tied to these."""

import ast
import hashlib
from functools import cache
from pathlib import Path

import bids_asd

_PACKAGE = Path(bids_asd.__file__).parent


def _digest(parts: list[bytes]) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]


@cache
def code_digest() -> str:
    """A digest of all of the code and templates."""
    return _digest([path.read_bytes() for path in sorted([*_PACKAGE.rglob("*.py"), *_PACKAGE.rglob("*.html")])])


@cache
def logic_digest(module: str) -> str:
    """A digest of what one `module` does, for work that is slow to do again.

    It covers all that the module imports from this package, however indirectly, and no comment or docstring.
    """
    logic: dict[str, bytes] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name not in logic:
            logic[name], imported = _read(name)
            waiting += imported
    return _digest([logic[name] for name in sorted(logic)])


def _path_of(module: str) -> Path:
    return _PACKAGE.parent.joinpath(*module.split(".")).with_suffix(".py")


@cache
def _read(module: str) -> tuple[bytes, list[str]]:
    """A module's syntax without its docstrings, and the modules of this package that it imports."""
    tree = ast.parse(_path_of(module).read_bytes())
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    own = [name for name in names if name.startswith("bids_asd.") and _path_of(name).is_file()]
    return ast.dump(tree).encode(), own
