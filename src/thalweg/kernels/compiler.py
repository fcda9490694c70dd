"""How kernels are compiled: without the GIL, cached between processes, and with one notice."""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event

# Full `fastmath` would remove the checks for NaN. With `_nrt` off, a view of an array costs no atomic
# reference count; the price is that kernels can't allocate, so callers pass in their scratch space.
OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy", "_nrt": False}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls."""
    # Numba's cache notices an edit only in the function's own file. Its files carry this name.
    function.__qualname__ += f"_{_sources_digest()}"
    compiled = numba.njit(nogil=True, **OPTIONS)(function)
    with suppress(RuntimeError):  # no cache folder is writable: compile in each process
        compiled.enable_caching()
    return compiled


def inner(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call, into its callers."""
    return numba.extending.register_jitable(forceinline=True, **OPTIONS)(function)


@cache
def _sources_digest() -> str:
    package = Path(__file__).parent.parent
    sources = [
        *sorted(package.glob("kernels/*.py")),
        package / "descent/rules.py",
        package / "blocks/rows.py",
    ]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


class _Notice(event.Listener):
    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].py_func.__module__.startswith("thalweg."):
            self.given = True
            print("thalweg: compiling kernels for this machine. Later runs reuse them.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Notice())
