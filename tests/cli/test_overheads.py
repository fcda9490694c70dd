"""What keeps a large model's command quick: few imports, and JSON that is written in C."""

import json
import subprocess
import sys

import numpy as np

from thalweg.cli.output import say_json


def test_json_is_laid_out_as_the_standard_library_does_with_null_for_what_is_not_finite(capsys):
    rest = {"flat": {"é\n": 0.1, "b": None}, "empty": [[], {}], "nested": [{"a": [1, True]}, "x"]}
    say_json(
        rest | {"array": np.array([[1.5, np.nan]]), "number": np.float32("inf"), "pair": (np.int8(1), 2)}
    )
    expected = rest | {"array": [[1.5, None]], "number": None, "pair": [1, 2]}
    assert capsys.readouterr().out == json.dumps(expected, indent=2) + "\n"


def test_the_solvers_load_scipys_submodules_only_when_they_use_them():
    script = "import sys, thalweg.glm.fit; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split()
    assert "thalweg.glm.sdca" in loaded
    assert not {"scipy.linalg", "scipy.sparse", "scipy.special"} & set(loaded)


def test_the_program_runs_the_libraries_exit_handlers_and_keeps_its_status_and_output():
    script = (
        "import atexit; from thalweg.cli import process\n"
        "process.exit_with(lambda: atexit.register(print, 'cleaned', end='') and 3)"
    )
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ran.returncode, ran.stdout) == (3, "cleaned")


def test_numpys_tools_load_when_they_are_used_and_not_with_scipy():
    script = (
        "import sys; from thalweg.cli import process; process.defer_numpys_tools(); import scipy.linalg\n"
        "assert 'numpy.f2py.f2py2e' not in sys.modules\n"
        "from numpy.testing import assert_equal"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
