"""Identifiers, levels and stand-ins for gaps, judged by a column's name and its different values."""

import re

import numpy as np
import polars as pl

from thalweg.tables import cells

FEW_VALUES = 20  # so few different values are never taken for identifiers
SENTINEL_SAMPLE = 20_000  # the first rows, in which a value that fills 1% of the cells is sure to show
MIN_SENTINELS, ROWS_PER_SENTINEL = 3, 100  # a rarer extreme is more likely an outlier
MIN_SENTINEL_ROWS, MIN_OTHER_VALUES = 10, 4  # with fewer, the other values show no range to be outside of
SENTENCE_LENGTH = 200  # characters of a value in which its words are counted
SENTENCE_SAMPLE, SENTENCE_WORDS = 50, 3  # values to look at, and the words that most of them must have
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{2}|(?<!\S)[^\s\w]*[^\W\d_]+")  # scripts without spaces too
_IDENTIFIER = re.compile(
    r"(?i:(^|[\W_])(uu|gu|u|p|row|user|cust|customer|order)?id($|[\W_]))|[a-z]I[Dd]$|^(ID[a-z]|[iI]d[A-Z])"
    r"|^Unnamed: \d+$|^rownames$|^__index_level|编号|序号"
)
_SHORT_ANSWERS = {"no", "y", "n", "m", "f", "ok"}
_COUNTER = re.compile(r"(index|idx|row|order|obs|record|serial|#|no|nr)([ _]?(no|nr|num|number))?\.?", re.I)


def na_is_a_code(counts: pl.DataFrame) -> bool:
    """Whether `NA` would be one more of these levels: all but stray ones are like `EU` or `APAC`."""
    is_code = counts["value"].str.contains("^[A-Z]{2,5}$") & (counts["value"] != "YES")
    return bool(
        is_code.any() and (is_code | (counts["weight"] == 1)).all() and is_code.sum() >= (~is_code).sum()
    )


def mostly_distinct(counts: pl.DataFrame) -> bool:
    return counts.height > max(FEW_VALUES, float(counts["weight"].sum()) / 2)


def are_sentences(values: pl.Series) -> bool:
    """Whether these different values are many, and most have several words."""
    if len(values) <= FEW_VALUES:
        return False
    sample = values[:SENTENCE_SAMPLE].to_list()
    words = (len(_WORD.findall(value[:SENTENCE_LENGTH])) for value in sample)
    return 2 * sum(count >= SENTENCE_WORDS for count in words) > len(sample)


def is_identifier_name(name: str) -> bool:
    return bool(_IDENTIFIER.search(name))


def is_counter_name(name: str) -> bool:
    """Whether the name is an identifier's if the column just counts 1, 2, 3."""
    return bool(_COUNTER.fullmatch(name))


def merged_levels(counts: pl.DataFrame) -> list[str]:
    """The levels in order, with `Oslo` standing for `OSLO` too, unless case matters as in `Aa` and `aa`."""
    if counts["value"].str.starts_with(cells.STORED).any():
        counts = counts.group_by(value=cells.levels(counts["value"])).agg(pl.col("weight").sum())
    text, keys = counts["value"], cells.loosely(counts["value"])
    if keys.n_unique() < len(keys) and all(map(_is_plain_word, text.filter(keys.is_duplicated()))):
        commonest_first = counts.with_columns(key=keys).sort("weight", "value", descending=[True, False])
        text = commonest_first.unique("key", keep="first")["value"]
    numbers = text.cast(pl.Float64, strict=False)  # 2 comes before 10, and both before words
    if numbers.null_count() == len(numbers):
        return text.sort().to_list()
    return pl.DataFrame({"number": numbers, "text": text}).sort(pl.all(), nulls_last=True)["text"].to_list()


def _is_plain_word(word: str) -> bool:
    cases = word.lower(), word.upper(), word.title(), word.capitalize()
    return word in cases and (len(word) > 2 or word.lower() in _SHORT_ANSWERS)


def find_gap_sentinel(values: np.ndarray) -> float | None:
    """A value far outside the rest that fills many cells, as -200 or 9999 does where it means a gap."""
    values = values[:SENTINEL_SAMPLE]
    values = values[~np.isnan(values)]
    if len(values) < MIN_SENTINEL_ROWS:
        return None
    least = max(MIN_SENTINELS, len(values) / ROWS_PER_SENTINEL)
    for extreme in (values.min(), values.max()):
        if extreme and least <= np.count_nonzero(values == extreme) < len(values):
            rest = values[values != extreme]
            low, high = rest.min(), rest.max()
            apart = max(low - extreme, extreme - high)
            stands_out = apart > high - low or (extreme < -1 and low >= 0)
            if stands_out and len(np.unique(rest)) >= MIN_OTHER_VALUES:
                return float(extreme)
    return None
