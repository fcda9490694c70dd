"""The arguments of `fit` as a `Source`. Data in memory is a stream of one partition."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from thalweg.blocks.memory import InMemory
from thalweg.blocks.partitions import OnePartition, Partitions
from thalweg.blocks.rows import Block
from thalweg.blocks.scratch import Scratch
from thalweg.blocks.sizes import default_memory, total_memory
from thalweg.core import forks
from thalweg.core.checks import as_array
from thalweg.core.wording import Note
from thalweg.core.wording.predictions import Novelties, novelty_notes
from thalweg.core.wording.python import SuspectedGapInFrame, dropped_rows
from thalweg.core.wording.tables import DropCause, SuspectedGapInTarget
from thalweg.errors import InputError
from thalweg.glm.labels import (
    MOST_CLASSES,
    Labels,
    are_shares,
    check_classes,
    classes_with_weight,
    encode_labels,
    reposition,
)
from thalweg.glm.options import Options
from thalweg.ingest import arrays
from thalweg.ingest.pipeline import (
    LEAST_SOLVER_MEMORY,
    Description,
    Part,
    Source,
    build_dataset,
    encode_part,
    learn_schema,
    solver_memory,
)
from thalweg.ingest.python import lazy
from thalweg.ingest.python.arguments import Arguments, Checked, shape_of
from thalweg.ingest.python.predicting import with_offsets_of
from thalweg.kernels.losses import LOSSES
from thalweg.model.dataset import Dataset
from thalweg.model.model import Model, Schema, check_exposure
from thalweg.model.predict import check_width
from thalweg.model.weighting import SHARE_CLASSES
from thalweg.tables.encode.response import fits_rate
from thalweg.tables.hints import Hints

TARGET = "\x1ftarget"  # the target's column in a chunk, under a name that no user's column has


def load_arguments(
    arguments: Arguments, options: Options, threads: int, hints: Hints
) -> AbstractContextManager[Dataset]:
    """The rows of a call to `fit`. What they take on disk is freed when the `with` block ends."""
    if plain := _plain_rows(arguments, options):
        block, schema = plain
        return nullcontext(Dataset(InMemory(block, threads), None, options, schema))
    return _loaded(arguments, options, threads, hints)


def _plain_rows(
    arguments: Arguments, options: Options, classes: np.ndarray | None = None
) -> tuple[Block, Schema] | None:
    """A matrix and an array of targets alone need no survey, encoder or notes. None for all else."""
    X, y, *others = arguments
    is_matrix = type(X) is np.ndarray or arrays.is_sparse(X)
    if not (is_matrix and type(y) is np.ndarray and options.formula is None and X.ndim == 2 and all(X.shape)):
        return None
    if any(each is not None for each in others):
        return None
    rows, (count, width) = arrays.matrix_rows(X), X.shape
    if LOSSES[options.loss].classifies:
        labels = encode_labels(arrays.one_per_row(as_array(y, "y"), "y", count))
        check_classes(found := labels.distinct if classes is None else classes)
        target, schema = reposition(labels, found, None), Schema(classes=found)
    else:
        target, schema = arrays.finite_column(y, "y", count), Schema()
    return (Block(rows, target), schema) if solver_memory(schema, width) <= LEAST_SOLVER_MEMORY else None


@contextmanager
def _loaded(arguments: Arguments, options: Options, threads: int, hints: Hints) -> Iterator[Dataset]:
    with Scratch() as scratch:
        yield _read_dataset(arguments, options, threads, hints, scratch)


def _read_dataset(
    arguments: Arguments, options: Options, threads: int, hints: Hints, scratch: Scratch
) -> Dataset:
    """The source is not kept, so that a cluster frees the raw partitions once they are encoded."""
    _refuse_several_columns(arguments.groups, arguments.X)
    source = ArgumentSource(arguments, options, hints, threads)
    groups = None if arguments.groups is None else arguments.named.get("groups", "groups")
    dataset = build_dataset(source, scratch)
    dataset.notes, dataset.groups = source.notes, groups
    return dataset


def _refuse_several_columns(groups: Any, X: Any) -> None:
    """Other libraries cluster by several columns at once, which they take as a list of names."""
    if isinstance(groups, list | tuple) and groups:
        columns = X.collect_schema() if hasattr(type(X), "collect_schema") else getattr(X, "columns", ())
        are_names = all(isinstance(name, str) and name in columns for name in groups)
        if are_names and len(set(groups)) == len(groups):
            raise InputError(
                f"groups lists columns, but only one column is supported. Name it, as in groups={groups[0]!r}"
            )


def load_batch(
    arguments: Arguments, options: Options, earlier: Model | None, classes: np.ndarray | None, hints: Hints
) -> tuple[Block, Schema, list[Note]]:
    """The rows of a call to `partial_fit`, and notes. Only the first call learns the schema."""
    if lazy.is_lazy(arguments.X):
        raise InputError("partial_fit takes a chunk that is in memory. Pass lazy or Dask data to fit")
    forgotten = earlier.forgotten_offsets(arguments.offset, arguments.exposure) if earlier else []
    if earlier is not None and earlier.offset_columns:
        arguments = with_offsets_of(earlier, arguments)
    if (
        earlier
        and earlier.encoder is None
        and not earlier.shares
        and (plain := _plain_rows(arguments, options, earlier.classes))
    ):
        check_width(plain[0].rows, earlier)
        return plain[0], earlier, forgotten
    source = ArgumentSource(
        arguments, options, hints, classes=classes, reading=earlier.reading if earlier else None
    )
    schema = learn_schema(source) if earlier is None else earlier
    (part,) = source.parts(schema)[0]
    new = Novelties()
    block = encode_part(part, schema, fits_rate(options.loss, options.power), new)
    if earlier is None:
        return block, schema, source.notes
    check_width(block.rows, earlier)
    dropped = dropped_rows(each.dropped for each in source.checked)
    return block, schema, [*forgotten, *dropped, *novelty_notes(new, len(block.target))]


class ArgumentSource(Source):
    """X, y, weights, offset and exposure. A model that goes on gives its `classes` and its `reading`."""

    def __init__(
        self,
        arguments: Arguments,
        options: Options,
        hints: Hints,
        threads: int = 1,
        classes: np.ndarray | None = None,
        reading: dict[str, Any] | None = None,
    ) -> None:
        self.options, self.threads = options, threads
        self.notes: list[Note] = []
        """What `describe` found out about the rows and the target."""
        self._formula, self._response = None, None
        if options.formula is not None:
            from thalweg.ingest.python.formula import bind_formula

            self._formula, arguments = bind_formula(options.formula, arguments)
            self._response = self._formula.computed_response
        self._target, self._named, self._classes = arguments.target_name, arguments.named, classes
        if self._formula and self._formula.response:
            self._target = self._formula.response.name
        offsets = [role for role in ("offset", "exposure") if getattr(arguments, role) is not None]
        self._unnamed_offsets = [role for role in offsets if role not in self._named]
        self._allow_shares = classes is None and arguments.weight is not None and options.loss == "logistic"
        check_exposure(arguments.exposure, options.loss)
        if lazy.column_names(arguments.X):
            forks.check_polars_threads()
        self._hints, self._reading = hints, reading or {}
        named = [*self._named.values(), *(self._response.columns if self._response else ())]
        if named and hints != Hints():
            from thalweg.tables.reading import saved_with_hints

            self._reading = saved_with_hints(self._reading, named, hints)
        classifies = LOSSES[options.loss].classifies
        is_lazy = lazy.is_lazy(arguments.X)
        given = lazy.partitions(arguments) if is_lazy else OnePartition(lazy.in_memory(arguments))
        if self._formula is not None:
            from thalweg.ingest.python.formula import with_formula_columns

            given = given.map(with_formula_columns, self._formula.columns, self._response, self._reading)
        keep_named = self._formula is not None
        self.checked: Partitions = given.map(Arguments.checked, classifies, self._reading, keep_named)
        self.memory = default_memory() if is_lazy else None

    def describe(self) -> Description:
        outlines: list[_Outline] = list(self.checked.map(_outline))
        rows = sum(outline.rows for outline in outlines)
        width = outlines[0].width if outlines else 0
        if not (rows and width):
            lacking = "feature(s)" if rows else "row(s)"
            raise InputError(f"X has 0 {lacking} (shape=({rows}, {width})) while a minimum of 1 is required.")
        if sum(outline.dropped[DropCause.NO_TARGET] for outline in outlines) == rows:
            raise InputError(f"no row is left to learn from: each lacks a {self._target!r}")
        self.notes = dropped_rows(outline.dropped for outline in outlines)
        if suspect := outlines[0].gap_sentinel:
            self.notes.append(SuspectedGapInTarget(SuspectedGapInFrame(suspect)))
        classes, shares = self._find_classes(outlines)
        schema = Schema(
            classes=classes,
            shares=shares,
            target=self._target,
            response=self._response,
            offset=self._named.get("offset"),
            exposure=self._named.get("exposure"),
            unnamed_offsets=self._unnamed_offsets,
            reading=self._reading,
        )
        dtypes = outlines[0].dtypes
        if dtypes is None:
            return Description(schema, width=width)
        import polars as pl

        from thalweg.tables.cells import with_coded_text
        from thalweg.tables.encode.inference import Evidence
        from thalweg.tables.encode.survey import ColumnOptions

        schema.columns = list(dtypes) if self._formula is None else self._formula.columns
        categorical = [name for name, dtype in dtypes.items() if isinstance(dtype, pl.Categorical | pl.Enum)]
        kinds = dict.fromkeys(categorical, "category")
        if self.memory is None:
            (checked,) = self.checked
            self.checked = OnePartition(checked._replace(X=with_coded_text(checked.X)))
        return Description(
            schema,
            schema.columns,
            ColumnOptions(kinds, evidence=Evidence(self._hints), keep_numbers=True, formula=self._formula),
        )

    def chunks(self, schema: Schema) -> Partitions:
        return self.checked.map(_as_chunk, schema.classes, schema.shares)

    def check_size(self, model: str, needed: int) -> None:
        if needed > total_memory():
            raise InputError(
                f"fitting {model} takes about {(needed >> 30) + 1}GB of memory, which is more than this "
                "process has. Use fewer columns, levels or classes"
            )

    def parts(self, schema: Schema) -> Sequence[Partitions]:
        return [self.checked.map(_as_part, schema.classes, schema.shares)]

    def _find_classes(self, outlines: list["_Outline"]) -> tuple[np.ndarray | None, bool]:
        """The classes, and whether the target holds shares of the second."""
        classes = self._classes
        found = [outline.classes for outline in outlines if outline.classes is not None]
        if classes is None and found:
            nonempty = [each for each in found if len(each)]  # an empty partition's type means nothing
            classes, _ = encode_labels(np.concatenate(nonempty or found))
        if classes is not None:
            if self._allow_shares and are_shares(classes):
                return SHARE_CLASSES, True
            check_classes(classes)
        return classes, False


class _Outline(NamedTuple):
    """What `describe` needs to know of a partition."""

    rows: int
    width: int
    classes: np.ndarray | None
    """Those that have any weight in it, for a classifier."""
    dtypes: Any
    """By column, for a frame."""
    dropped: Counter[DropCause]
    gap_sentinel: float | None = None
    """A value of a frame's target that may stand for a gap."""


def _outline(checked: Checked) -> _Outline:
    X, y, (weight, *_), dropped = checked
    classes = classes_with_weight(y, weight) if isinstance(y, Labels) else None
    if classes is not None and len(classes) > MOST_CLASSES:  # refuse before they are all gathered
        if not are_shares(classes):
            check_classes(classes)
        classes = classes[:MOST_CLASSES]
    if not arrays.is_frame(X):
        return _Outline(*shape_of(X), classes, None, dropped)
    from thalweg.tables.encode.kinds import find_gap_sentinel

    sentinel = find_gap_sentinel(y if weight is None else y[weight > 0]) if classes is None else None
    return _Outline(*shape_of(X), classes, X.schema, dropped, sentinel)


def _as_part(checked: Checked, classes: np.ndarray | None, shares: bool) -> Part:
    if shares:
        return Part(
            checked.X, checked.y.distinct[checked.y.positions.astype(np.intp)].astype(float), checked.amounts
        )
    target = checked.y if classes is None else reposition(checked.y, classes, checked.amounts.weight)
    return Part(checked.X, target, checked.amounts)


def _as_chunk(checked: Checked, classes: np.ndarray | None, shares: bool) -> Any:
    """The target comes along to tell rows apart, so that a category isn't taken for an identifier."""
    import polars as pl

    from thalweg.tables.chunk import ROW, Chunk

    part = _as_part(checked, classes, shares)
    frame = part.inputs.hstack([pl.Series(TARGET, part.target)])
    if (weight := part.amounts.weight) is None:
        return Chunk(frame)
    return Chunk(frame.with_row_index(ROW), weight=weight).where(weight > 0)
