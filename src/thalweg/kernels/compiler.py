"""How kernels are compiled: without the GIL, cached between processes, and with one notice."""

import hashlib
import pickle
import re
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.compiler import Compiler

# Full `fastmath` would remove the checks for NaN. With `_nrt` off, a view of an array costs no atomic
# reference count; the price is that kernels can't allocate, so callers pass in their scratch space.
OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy", "_nrt": False}
INLINED: Any = {**OPTIONS, "forceinline": True, "no_cfunc_wrapper": True}
COMPILED_SOURCES = (
    "kernels/*.py",
    "numerics/least_squares/*.py",
    "firstorder/rules.py",
    "formula/operations.py",
    "formula/faddeeva.py",
    "blocks/rows.py",
)
OWN_IMPORT = re.compile(r"\nfrom thalweg[\w.]* import (?:\([^)]*\)|.*)")


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. No array that it writes may overlap another argument."""
    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, pipeline_class=_Unaliased, **OPTIONS)(function)
    # Numba would import every installed extension before it loads a kernel. Compiling one still does.
    compiled._compilation_chain_init_hook = lambda: None
    with suppress(RuntimeError):  # no cache folder is writable: compile in each process
        compiled._cache = _Cache(function)
    return compiled


def inner(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call, into its callers."""
    return numba.extending.register_jitable(**INLINED)(function)


class _Unaliased(Compiler):
    """Promises LLVM that arrays don't overlap, which spares a check before every vectorised loop."""

    def define_pipelines(self) -> Any:
        _announce()
        self.state.flags.noalias = True
        return super().define_pipelines()


@cache
def _announce() -> None:
    print("thalweg: compiling kernels for this machine. Later runs reuse them.", file=sys.stderr)


class _Cache(FunctionCache):
    """Numba's cache, with each file named after all that it was compiled from.

    Numba's own misses an edit in another file, and its numbered files can be mixed up when two
    processes compile at once. It also imports the whole compiler before loading, which is slow. And it
    has no checksum, so it would run machine code that was damaged on disk.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            checksum, saved = self._cache_file._load_data(self._file(signature, context.codegen()))
            if checksum != zlib.crc32(saved):
                return None
        except Exception:  # missing or damaged: compile it again
            return None
        return self._impl.rebuild(context, pickle.loads(saved))

    def save_overload(self, signature: Any, result: Any) -> None:
        saved = self._cache_file._dump(self._impl.reduce(result))
        with suppress(OSError):
            self._impl.locator.ensure_cache_path()
            self._cache_file._save_data(self._file(signature, result.codegen), (zlib.crc32(saved), saved))

    def _file(self, signature: Any, codegen: Any) -> str:
        sources = _sources_digest(Path(self._py_func.__code__.co_filename))
        key = (sources, numba.__version__, codegen.magic_tuple(), [str(each) for each in signature])
        return f"{self._impl.filename_base}.{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}.nbc"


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
