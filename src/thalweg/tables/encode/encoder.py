"""The encoder: turns a table's rows into the numbers and codes that a linear model reads."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from thalweg.blocks.partitions import Partitions
from thalweg.blocks.rows import Coded, Csr, Rows, code_type
from thalweg.core.wording.predictions import Novelties
from thalweg.core.wording.tables import ColumnNote, SavedColumnNote
from thalweg.errors import InputError
from thalweg.tables.chunk import Chunk
from thalweg.tables.encode.features import KINDS, Feature, Ignored, Number, Sparse
from thalweg.tables.encode.novelty import encode_and_count, ordinary_range
from thalweg.tables.hints import Hints
from thalweg.tables.names import Names
from thalweg.tables.read.sniff import MAX_COLUMNS
from thalweg.tables.reading import Reading, refuse_other_marks
from thalweg.tables.sharing import over_tiles, shared

if TYPE_CHECKING:
    from thalweg.tables.encode.survey import ColumnOptions

TILE_ENTRIES = 1 << 16  # half a megabyte, so that a tile is transposed within the cache
LARGE_TILE_ENTRIES = 1 << 18  # for a tile that takes more calls, as when it is checked or has codes
MAX_REASONS = 10  # for leaving out a column, in an error that should fit on a few lines
MIN_TILE_ROWS = 1024  # with fewer, the cost of slicing each column would dominate


class Encoder:
    """One feature for each column that the model uses, in the table's order, and a note on each column."""

    word_columns = 0
    """How many of the last coefficients are those of a formula's `text()`."""

    def __init__(self, features: Sequence[Feature], notes: dict[str, ColumnNote]) -> None:
        self.features = list(features)
        self.notes = notes
        """What was done with each column, also those that were left out."""
        self.readings = {each.column: each.reading for each in features if not isinstance(each, Ignored)}
        self.inputs = list(self.readings)

    @classmethod
    def learn(cls, chunks: Partitions, columns: Sequence[str], options: "ColumnOptions") -> "Encoder":
        """The encoder for some `columns` of a table, from a survey of its `chunks`."""
        from thalweg.tables.encode.survey import Survey  # predictions must not wait for it

        if len(columns) > MAX_COLUMNS:
            raise InputError(f"the table has {len(columns):,} columns, and the limit is {MAX_COLUMNS:,}")
        survey = Survey(chunks, columns, options)
        choices = {column.name: survey.choose(column) for column in survey.columns}
        features = [feature for feature, _ in choices.values() if feature is not None]
        notes = {name: note for name, (_, note) in choices.items() if note is not None}
        if not features:
            reasons = "; ".join(f"{name!r} was {note}" for name, note in list(notes.items())[:MAX_REASONS])
            raise InputError(f"there is no column to learn from. {reasons}".strip())
        return cls(features, notes)

    def with_hints(self, hints: Hints) -> "Encoder":
        """The encoder for rows of which the user has said that they are written another way."""
        na = Names(self.inputs).assign(hints.na)
        features = [
            replace(each, reading=each.reading.with_hints(hints, na.get(each.column, ())))
            for each in self.features
        ]
        return Encoder(features, self.notes)

    @cached_property
    def names(self) -> list[str]:
        """One for each coefficient: the numbers in the table's order, then the levels."""
        names = self._names()
        if len(set(names)) < len(names):  # as with a column named `city=Oslo` beside the column `city`
            seen: Counter[str] = Counter()
            for position, name in enumerate(names):
                seen[name] += 1
                names[position] = f"{name} ({seen[name]})" if seen[name] > 1 else name
        return names

    @property
    def width(self) -> int:
        """How many coefficients there are."""
        return len(self.names)

    def _names(self) -> list[str]:
        numbers = [name for feature in self.features for name in feature.numbers()]
        return numbers + [name for feature in self.features for group in feature.groups() for name in group]

    @cached_property
    def _layout(self) -> list[tuple[int, list[int]]]:
        """For each feature, how many numbers it has, and the first coefficient of each of its groups."""
        layout, start = [], sum(len(feature.numbers()) for feature in self.features)
        for feature in self.features:
            starts = list(accumulate(map(len, feature.groups()), initial=start))
            layout.append((len(feature.numbers()), starts[:-1]))
            start = starts[-1]
        return layout

    def in_table_order(self) -> list[int]:
        """The positions of the coefficients, with each column's together and in the table's order."""
        features = list(enumerate(self.features))
        owners = [at for at, feature in features for _ in feature.numbers()]
        owners += [at for at, feature in features for group in feature.groups() for _ in group]
        return np.argsort(owners, kind="stable").tolist()

    def encode(
        self,
        frame: pl.DataFrame,
        origin: str = "",
        new: Novelties | None = None,
        weight: np.ndarray | None = None,
        threads: int = 1,
    ) -> Rows:
        """The rows of a frame whose columns are found by name. `origin` names it in messages.

        What in them is unlike the training rows is counted in `new`, if that is given. In a row whose
        `weight` is 0, a formula need not be defined.
        """
        chunk = self._chunk(frame, origin)
        if isinstance(self.features[0], Sparse):
            values, columns, starts = self.features[0].encode(chunk)
            return Csr(values, columns, starts, len(self.names))
        numbers, groups = self._columns(chunk, new, threads)
        matrix = np.empty((frame.height, len(numbers)))
        codes = np.empty((frame.height, len(groups)), code_type(self.width))

        def fill(run: slice) -> None:
            if numbers:
                matrix[run] = np.array([column[run] for column in numbers]).T
            for at, (start, positions) in enumerate(groups):
                codes[run, at] = moved(positions[run], start)

        step = max(MIN_TILE_ROWS, LARGE_TILE_ENTRIES // max(1, len(numbers) + len(groups)))
        over_tiles(fill, frame.height, step, threads)
        return Coded(matrix, codes, len(self.names)) if groups else matrix

    def matmul(
        self, frame: pl.DataFrame, coef: np.ndarray, origin: str = "", weight: np.ndarray | None = None
    ) -> tuple[np.ndarray, Novelties]:
        """`encode(frame) @ coef.T`, without making the rows; and counts of what is new in them."""
        chunk, new = self._chunk(frame, origin), Novelties()
        if isinstance(self.features[0], Sparse):
            from scipy.sparse import csr_array

            rows = csr_array(tuple(self.features[0].encode(chunk)), (frame.height, coef.shape[1]))
            return rows @ coef.T, new
        if (z := self._ordinary_product(chunk, coef)) is not None:
            return z, new
        (numbers, groups), z = self._columns(chunk, new), np.zeros((frame.height, len(coef)))
        with np.errstate(over="ignore", invalid="ignore"):
            for run, tile in _tiles(numbers, frame.height):
                np.matmul(tile, coef.T[: len(numbers)], out=z[run])
        for start, positions in groups:
            effects = coef.T[start:][positions]
            effects[positions < 0] = 0
            z += effects
        return z, new

    def offset(
        self, frame: pl.DataFrame, origin: str = "", weight: np.ndarray | None = None
    ) -> np.ndarray | None:
        """What a formula's `offset()` adds to each row, if there is one."""
        return None

    @cached_property
    def _ordinary_ranges(self) -> np.ndarray | None:
        """Two rows, of each column's ends, where every feature is one number without gaps."""
        ranges = [
            ordinary_range(each) if type(each) is Number and not each.gaps else None for each in self.features
        ]
        return None if None in ranges else np.array(ranges).T

    def _ordinary_product(self, chunk: Chunk, coef: np.ndarray) -> np.ndarray | None:
        """`matmul` for stored numbers, or None at the first cell that must be filled in, counted or refused.

        Each tile is checked while it is in the cache, so the columns are read from memory only once.
        """
        frame, readings = chunk.frame, self.readings.items()
        if self._ordinary_ranges is None or not all(
            each.takes_as_stored(frame[name]) for name, each in readings
        ):
            return None
        (low, high), z = self._ordinary_ranges, np.empty((frame.height, len(coef)))
        columns = [frame[name].cast(pl.Float64).to_numpy() for name in self.inputs]
        for run, tile in _tiles(columns, frame.height, LARGE_TILE_ENTRIES):
            if not ((low < tile.min(axis=0)) & (tile.max(axis=0) < high)).all():  # NaN fails too
                return None
            np.matmul(tile, coef.T, out=z[run])
        return z

    def _chunk(self, frame: pl.DataFrame, origin: str) -> Chunk:
        found = Names(frame.columns).find_all(self.inputs, origin)
        renamed = {own: name for name, own in found.items() if own != name}
        chunk = Chunk(frame.rename(renamed) if renamed else frame, origin)
        refuse_other_marks(chunk, self.readings)
        return chunk

    def _columns(
        self, chunk: Chunk, new: Novelties | None, threads: int = 1
    ) -> tuple[list[np.ndarray], list[tuple[int, np.ndarray]]]:
        """The numbers; and for each group its first coefficient and each row's position."""
        numbers: list[np.ndarray] = []
        groups: list[tuple[int, np.ndarray]] = []
        if new is None:
            parts = shared(lambda feature: feature.encode(chunk), self.features, chunk.frame.height, threads)
        else:
            parts = [encode_and_count(feature, chunk, new) for feature in self.features]
        for encoded, (count, starts) in zip(parts, self._layout, strict=True):
            numbers += encoded[:count]
            groups += zip(starts, encoded[count:], strict=True)
        return numbers, groups

    def to_json(self) -> dict[str, Any]:
        features = [{"kind": feature.kind} | _fields(feature) for feature in self.features]
        return {"features": features, "notes": {name: str(note) for name, note in self.notes.items()}}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Encoder":
        features = list(map(_feature, data["features"]))
        return cls(features, {name: SavedColumnNote(text) for name, text in dict(data["notes"]).items()})

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoder.from_json, (self.to_json(),)


def _fields(feature: Feature) -> dict[str, Any]:
    own = {field.name: getattr(feature, field.name) for field in fields(feature)}
    return own | {"reading": feature.reading.to_json()}


def _feature(saved: dict[str, Any]) -> Feature:
    own = {key: value for key, value in saved.items() if key not in ("kind", "reading")}
    return KINDS[saved["kind"]](**own, reading=Reading.from_json(saved["reading"]))


def moved(positions: np.ndarray, start: int) -> np.ndarray:
    """Positions in a group as columns, where the group has this `start`. -1 stays, by its sign bits."""
    return (positions + np.int32(start)) | (positions >> 31)


def _tiles(
    columns: list[np.ndarray], rows: int, entries: int = TILE_ENTRIES
) -> Iterator[tuple[slice, np.ndarray]]:
    """Rows by columns, a cache's worth of rows at a time."""
    step = max(MIN_TILE_ROWS, entries // max(1, len(columns)))
    for first in range(0, rows if columns else 0, step):
        yield slice(first, first + step), np.array([column[first : first + step] for column in columns]).T
