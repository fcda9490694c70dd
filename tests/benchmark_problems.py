"""The standard problems that the benchmarks define."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).absolute().parents[1] / "benchmarks"))

from mgh import is_solved, mgh_cases  # noqa: E402
from nist import NIST, nist_problems  # noqa: E402

__all__ = ["NIST", "is_solved", "mgh_cases", "nist_problems"]
