"""What `kernels/numba_internals.py` relies on. If one of these fails, mend that file for the new Numba."""

import gc
import inspect
import re
from operator import attrgetter
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core import caching, codegen, compiler, dispatcher

import thalweg
from thalweg.kernels.compiler import OPTIONS, called
from thalweg.kernels.numba_internals import ENVIRONMENT, KernelPipeline

METHODS = [
    (dispatcher.Dispatcher, "_compilation_chain_init_hook(self)"),
    (codegen.JITCodeLibrary, "add_ir_module(self, ir_module)"),
    (codegen.JITCodeLibrary, "get_pointer_to_function(self, name)"),
    (codegen.JITCodeLibrary, "_optimize_functions(self, ll_module)"),
    (compiler.Compiler, "define_pipelines(self)"),
    (compiler.Compiler, "compile_extra(self, func)"),
    (codegen.JITCodeLibrary, "__init__(self, codegen, name)"),
    (codegen.JITCodeLibrary, "_optimize_final_module(self)"),
    (codegen.JITCodeLibrary, "_finalize_final_module(self)"),
    (codegen.JITCodeLibrary, "_finalize_dynamic_globals(self)"),
    (codegen.JITCPUCodegen, "_add_module(self, module)"),
    (codegen.JITCPUCodegen, "magic_tuple(self)"),
    (caching.FunctionCache, "__init__(self, py_func)"),
    (caching.FunctionCache, "load_overload(self, sig, target_context)"),
    (caching.FunctionCache, "save_overload(self, sig, data)"),
    (caching.IndexDataCacheFile, "_load_data(self, name)"),
    (caching.IndexDataCacheFile, "_save_data(self, name, data)"),
    (caching.IndexDataCacheFile, "_dump(self, obj)"),
    (caching.CompileResultCacheImpl, "reduce(self, cres)"),
    (caching.CompileResultCacheImpl, "rebuild(self, target_context, payload)"),
]


@called
def doubled(value):
    return 2 * value


def copy_doubled(source, target):
    for i in range(source.size):
        target[i] = doubled(source[i])


@pytest.mark.parametrize(("owner", "expected"), METHODS, ids=[expected for _, expected in METHODS])
def test_a_method_is_as_we_know_it(owner, expected):
    name = expected.partition("(")[0]
    assert hasattr(owner, name), f"Numba {numba.__version__} has no {owner.__name__}.{name}"
    assert f"{name}{inspect.signature(getattr(owner, name))}" == expected


@pytest.mark.parametrize("part", ["_cache_file", "_impl.filename_base", "_impl.locator.ensure_cache_path"])
def test_a_dispatchers_cache_has_the_part(part):
    assert attrgetter(f"_cache.{part}")(numba.njit(cache=True)(copy_doubled))


def test_the_pipelines_take_effect():
    compiled = numba.njit(**OPTIONS | {"pipeline_class": KernelPipeline})(copy_doubled)
    target = np.zeros(3)
    compiled(np.arange(3.0), target)
    assert target.tolist() == [0, 2, 4] and gc.isenabled()
    (code,) = compiled.inspect_llvm().values()
    assert ENVIRONMENT in code, "Numba names a function's environment in another way"
    assert re.search(r"noalias [^,]*%arg\.source", code), "Numba ignores the flag noalias"


def test_no_other_file_reaches_into_numba():
    for_extensions = (
        r"numba\.extending import|numba\.core import (cgutils|types|, )+$|numba\.core\.event import"
    )
    for path in Path(thalweg.__file__).parent.rglob("*.py"):
        imports = re.findall(r"^\s*from (numba\..*)", path.read_text(encoding="utf-8"), re.MULTILINE)
        if path.name != "numba_internals.py":
            assert all(re.match(for_extensions, each) for each in imports), path.name
