"""NIST's 27 nonlinear regressions, with their certified results."""

import json

import numpy as np
from common import DATA

NIST = DATA / "nist_nonlinear"


def nist_problems():
    """Each problem's formula, data, starts, and certified parameters and standard errors."""
    for name, problem in json.loads((NIST / "problems.json").read_text()).items():
        lines = (NIST / f"{name}.dat").read_text().splitlines()
        data = dict(zip(problem["columns"], np.loadtxt(lines[60:]).T, strict=True))
        certified = np.array(
            [line.split()[-2:] for line in lines[40 : 40 + len(problem["certified"])]], float
        )
        yield name, problem["loss"], data, problem["starts"], *certified.T
