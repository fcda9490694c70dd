"""Settings for a process that runs one command and ends. A library could make none of them for its host."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from importlib import util

# The options of glibc's `mallopt`, from malloc.h.
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8
MAX_REUSED_BYTES = 32 << 20  # in one allocation: the most that glibc allows
MAX_IDLE_BYTES = 256 << 20  # of freed memory that is kept: room for all the chunks that are on their way


def tune() -> None:
    """Call it before NumPy is imported. Start-up is most of a small job."""
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # idle BLAS threads would spin on our cores
    sys.setswitchinterval(1e-4)  # the thread that reads must not wait for the one that imports
    gc.set_threshold(400_000)  # the libraries make many objects as they load, and no garbage
    if sys.platform == "linux":
        _reuse_freed_memory()


def _reuse_freed_memory() -> None:
    """glibc would hand each chunk's memory back to the system, which then clears new pages for the next."""
    import ctypes

    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_MMAP_THRESHOLD, MAX_REUSED_BYTES)
        mallopt(M_TRIM_THRESHOLD, MAX_IDLE_BYTES)
        mallopt(M_ARENA_MAX, 1)  # or each thread would keep its own


def defer_numpys_tools() -> None:
    """Load these only if they are used. SciPy's `from numpy import *` would spend 40 ms on them."""
    import numpy

    for name in ("f2py", "testing"):
        if f"numpy.{name}" not in sys.modules and (spec := util.find_spec(f"numpy.{name}")) and spec.loader:
            spec.loader = util.LazyLoader(spec.loader)
            sys.modules[spec.name] = module = util.module_from_spec(spec)
            spec.loader.exec_module(module)
            setattr(numpy, name, module)


def exit_with(main: Callable[[], int]) -> None:
    """Exit with the status of `main`, once the threads have ended and the libraries have cleaned up.

    Python would then free every object and module in turn, which takes a twentieth of a small fit.
    """
    statuses: list[int] = []

    @atexit.register  # the first to be registered is the last to run
    def leave() -> None:
        if statuses:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(statuses[0])

    statuses.append(main())
    sys.exit(statuses[0])
