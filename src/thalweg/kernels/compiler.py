"""How functions are compiled: kernels, which Python calls, and the functions that only kernels call."""

import hashlib
import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from numba.extending import register_jitable

from thalweg.kernels.numba_internals import CompactPipeline, KernelPipeline, LinkOnlyPipeline, attach_cache

# Full `fastmath` would remove the checks for NaN. With `_nrt` off, a view of an array costs no atomic
# reference count; the price is that kernels can't allocate, so callers pass in their scratch space.
OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "pipeline_class": LinkOnlyPipeline,
}
INLINED: Any = {**OPTIONS, "forceinline": True}
COMPILED_SOURCES = (
    "kernels/*.py",
    "numerics/least_squares/*.py",
    "firstorder/rules.py",
    "formula/operations.py",
    "formula/faddeeva.py",
    "blocks/rows.py",
)
OWN_IMPORT = re.compile(r"\nfrom thalweg[\w.]* import (?:\([^)]*\)|.*)")


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that Python calls. No array that it writes may overlap another argument.

    It runs without the GIL, and is cached between processes.
    """
    compiled = numba.njit(**OPTIONS | {"pipeline_class": KernelPipeline, "nogil": True} | options)(function)
    attach_cache(compiled, partial(_sources_digest, Path(function.__code__.co_filename)))
    return compiled


def inner(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call, into its callers."""
    return register_jitable(**INLINED)(function)


def called(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. Unlike `inner`, it needn't be copied into each caller."""
    return register_jitable(**OPTIONS)(function)


def compact(function: Callable[..., Any]) -> Any:
    """`called`, for a function whose loops are short: they are neither unrolled nor vectorised."""
    return register_jitable(**OPTIONS | {"pipeline_class": CompactPipeline})(function)


@cache
def _sources_digest(module: Path) -> str:
    """A hash of a kernel's file, and of each compiled source that it imports, directly or through another."""
    needed = [module]
    for path in needed:  # the list grows as it is read
        needed += [each for each in _imported_sources(path) if each not in needed]
    return hashlib.sha256(b"".join(path.read_bytes() for path in needed)).hexdigest()


@cache
def _imported_sources(module: Path) -> list[Path]:
    """The compiled sources whose names occur in a file's imports. One too many does no harm."""
    names = set(re.findall(r"\w+", " ".join(OWN_IMPORT.findall(module.read_text(encoding="utf-8")))))
    return [path for name, path in _compiled_sources() if name in names]


@cache
def _compiled_sources() -> list[tuple[str, Path]]:
    package = Path(__file__).parent.parent
    return [(path.stem, path) for pattern in COMPILED_SOURCES for path in sorted(package.glob(pattern))]
