"""Whether a lazy query gives its rows in the same order at every run.

A column that is passed beside X is paired with X's rows by position. After a `group_by`, a join or a shuffle,
a position means nothing from one run to the next, so such a column must be named and come from the same run.
"""

import re
from typing import Any

from thalweg.core.checks import is_instance
from thalweg.errors import InputError
from thalweg.ingest.arrays import is_dask

# Polars shows a query's steps only as the text of `explain`, one to a line. A step that isn't listed here
# counts as one that reorders, so a change in that text leads to a refusal and not to a wrong fit.
STEP_IN_ORDER = re.compile(
    r"DF \[|(Parquet|Csv|Ipc|NDJson) SCAN \[|PROJECT |ESTIMATED ROWS|SELECT \[|WITH_COLUMNS:|\[|FILTER |FROM$"
    r"|SLICE|ROW[ _]INDEX|UNNEST|EXPLODE|PLAN \d"
    r"|((END )?UNION|AGGREGATE|UNIQUE|SORT BY )\[maintain_order: true"
)
EXPRESSION_OUT_OF_ORDER = re.compile(
    r"\.(shuffle|sample\w*|unique|value_counts|mode|top_k\w*|bottom_k\w*|sort_by|arg_sort\w*)\("
)
DASK_SHUFFLE = re.compile("shuffle|hash-?join|p2p", re.IGNORECASE)


def check_in_step(X: Any, column: Any, keyword: str) -> None:
    """Refuse a `column`, passed as `keyword`, whose rows may not come in the order of those of `X`."""
    if not (_keeps_order(X) and _keeps_order(column) and _shuffled_together(X, column)):
        raise out_of_step(keyword)


def out_of_step(keyword: str) -> InputError:
    """The refusal of an argument that can't be paired with the rows of X."""
    return InputError(
        f"{keyword} can't be paired with the rows of X: a lazy query that groups, joins, sorts or shuffles "
        f"may give its rows in another order at each run. Keep the column in X and name it, as in "
        f"{keyword}='name', or compute the query once and take both from the result"
    )


def dask_shuffles(value: Any) -> set[str]:
    """The names of the steps that move a Dask collection's rows between partitions."""
    if not is_dask(value):
        return set()
    names = {str(key[0] if isinstance(key, tuple) else key) for key in value.__dask_graph__()}
    return set(filter(DASK_SHUFFLE.search, names))


def _shuffled_together(X: Any, column: Any) -> bool:
    """Whether neither is shuffled, or both by steps of one name, which Dask runs once for the two."""
    ours, theirs = dask_shuffles(X), dask_shuffles(column)
    return bool(ours & theirs) or not (ours or theirs)


def _keeps_order(value: Any) -> bool:
    if not is_instance(value, "polars", "LazyFrame"):
        return True
    plan = value.explain(optimized=False)
    steps = filter(None, map(str.strip, plan.splitlines()))
    return all(map(STEP_IN_ORDER.match, steps)) and not EXPRESSION_OUT_OF_ORDER.search(plan)
