"""Every use of Numba beyond its public interface. This file is why Numba's version is pinned.

`tests/test_numba_internals.py` lists what it relies on, and fails by name if Numba changes any of that.
"""

import gc
import hashlib
import pickle
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numba
from llvmlite import binding as llvm
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.typing.templates import AttributeTemplate as AttributeTemplate

ENVIRONMENT = "_ZN08NumbaEnv"  # how Numba's name for a function's one global variable begins


def attach_cache(compiled: Any, sources_digest: Callable[[], str]) -> None:
    """Keep a kernel's machine code on disk, under a hash of the sources that went into it."""
    # Numba would import every installed extension before it loads a kernel. Compiling one still does.
    compiled._compilation_chain_init_hook = lambda: None
    with suppress(RuntimeError):  # no cache folder is writable: compile in each process
        compiled._cache = _Cache(compiled.py_func, sources_digest)


def c_address(compiled: Any, argument_types: tuple[Any, ...]) -> int:
    """Compile or load a kernel for these types, and return the address at which C would call it."""
    compiled.compile(argument_types)
    result = compiled.overloads[argument_types]
    return result.library.get_pointer_to_function(result.fndesc.llvm_cfunc_wrapper_name)


class KernelPipeline(Compiler):
    """Promises LLVM that arrays don't overlap, which spares a check before every vectorised loop."""

    def define_pipelines(self) -> Any:
        self.state.flags.noalias = True
        return super().define_pipelines()

    def compile_extra(self, func: Any) -> Any:
        _announce()
        collecting = gc.isenabled()
        gc.disable()  # the compiler makes so many objects that collecting them takes a sixth of its time
        try:
            return super().compile_extra(func)
        finally:
            if collecting:
                gc.enable()


class LinkOnlyPipeline(Compiler):
    """For a function that only kernels call: leaves its optimisation and its machine code to the kernel.

    Numba optimises every function together with all that it calls, and makes machine code of the lot. So a
    leaf would go through LLVM once for each function above it, though only the kernel's copy ever runs.
    """

    def define_pipelines(self) -> Any:
        self.state.library = _Unfinished(self.state.targetctx.codegen(), "called")
        return super().define_pipelines()


class CompactPipeline(Compiler):
    """The same, and LLVM is to optimise the function for size."""

    def define_pipelines(self) -> Any:
        self.state.library = _Compact(self.state.targetctx.codegen(), "called")
        return super().define_pipelines()


class _Unfinished(JITCodeLibrary):
    """A library that can be linked into another, but not run."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        # Numba goes on to write to the function's environment, so that much has to be loaded.
        variables = (
            each for each in self._final_module.global_variables if each.name.startswith(ENVIRONMENT)
        )
        self._codegen._add_module(llvm.parse_assembly("\n".join(map(str, variables))))
        self._finalize_dynamic_globals()
        self._finalized = True


class _Compact(_Unfinished):
    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout

    def add_ir_module(self, ir_module: Any) -> None:
        for function in ir_module.functions:
            if not function.is_declaration:
                function.attributes.add("optsize")
        super().add_ir_module(ir_module)


class _Cache(FunctionCache):
    """Numba's cache, with each file named after all that it was compiled from.

    Numba's own misses an edit in another file, and its numbered files can be mixed up when two
    processes compile at once. It also imports the whole compiler before loading, which is slow. And it
    has no checksum, so it would run machine code that was damaged on disk.
    """

    def __init__(self, function: Callable[..., Any], sources_digest: Callable[[], str]) -> None:
        super().__init__(function)
        self._sources_digest = sources_digest

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            checksum, saved = self._cache_file._load_data(self._file(sig, target_context.codegen()))
            if checksum != zlib.crc32(saved):
                return None
        except Exception:  # missing or damaged: compile it again
            return None
        return self._impl.rebuild(target_context, pickle.loads(saved))

    def save_overload(self, sig: Any, data: Any) -> None:
        saved = self._cache_file._dump(self._impl.reduce(data))
        with suppress(OSError):
            self._impl.locator.ensure_cache_path()
            self._cache_file._save_data(self._file(sig, data.codegen), (zlib.crc32(saved), saved))

    def _file(self, signature: Any, codegen: Any) -> str:
        key = self._sources_digest(), numba.__version__, codegen.magic_tuple(), list(map(str, signature))
        return f"{self._impl.filename_base}.{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}.nbc"


@cache
def _announce() -> None:
    print("thalweg: compiling kernels for this machine. Later runs reuse them.", file=sys.stderr)
