"""Files as a `Source`. Each is parsed once into a spool, which the later passes go over."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from thalweg.blocks.partitions import LocalPartitions, Partitions
from thalweg.blocks.scratch import Scratch
from thalweg.blocks.threads import ahead
from thalweg.core.wording import Note
from thalweg.core.wording.scores import HowRowsWereSplit
from thalweg.core.wording.tables import DropCause, DroppedRows, UnweightedTestRows
from thalweg.errors import InputError
from thalweg.glm.options import Options
from thalweg.ingest.files.holdout import Splitter
from thalweg.ingest.files.roles import ColumnRoles
from thalweg.ingest.files.target import asked_to_classify, default_loss, find_classes
from thalweg.ingest.pipeline import Description, Part, Source, build_dataset
from thalweg.model.dataset import Dataset
from thalweg.model.model import Schema
from thalweg.model.weighting import SHARE_CLASSES
from thalweg.tables.chunk import ROW, Chunk, Chunks
from thalweg.tables.encode.outcome import Labelled
from thalweg.tables.names import Names
from thalweg.tables.read.files import Table
from thalweg.tables.read.options import ReadOptions, Request
from thalweg.tables.spool import Spool

MAX_ENCODING_THREADS = 3  # each holds a chunk, and more would not fit in the memory that is allowed
SPOOL_SHARE = 1 / 4  # of that memory, for the parsed rows; the blocks and the fit need the rest
OUTCOME_SPOOL_SHARE = 1 / 16  # for a second copy of at most five columns

OnProgress = Callable[[str, int, float | None], None]
"""Takes the phase, the rows that it has done, and their share of all its rows."""
OnFold = Callable[[Dataset], None]


@dataclass(frozen=True)
class TrainingFiles:
    """The files of a fit, and what the user said about them."""

    files: Sequence[str]
    roles: ColumnRoles
    reading: ReadOptions
    options: Options
    loss_given: bool
    """If not, the target decides the loss."""
    memory: int
    threads: int = 1
    test: Sequence[str] = ()
    """Files to score on."""
    holdout: float | None = None
    """The share of the rows to score on, where there are no such files."""
    folds: int = 0
    """How many folds to make of the training rows."""


@contextmanager
def load_files(
    given: TrainingFiles,
    on_progress: OnProgress = lambda *progress: None,
    on_fold: OnFold = lambda fold: None,
) -> Iterator[Dataset]:
    """The rows of the files. What they take on disk is freed when the `with` block ends.

    First `on_fold` is given each fold's rows, encoded as that fold's own training rows decide.
    """
    with Scratch() as scratch:
        yield _read_dataset(given, scratch, on_progress, on_fold)


def _read_dataset(
    given: TrainingFiles, scratch: Scratch, on_progress: OnProgress, on_fold: OnFold
) -> Dataset:
    reading = given.reading.within(given.memory)
    with (
        Table(given.files, reading) as table,
        Table(given.test, replace(reading, training_separator=table.separator))
        if given.test
        else nullcontext() as test_table,
    ):
        source = FileSource(given, table, test_table, scratch, on_progress)
        for fold in range(given.folds):
            with Scratch() as own:
                on_fold(_with_test_rows(build_dataset(source.fold(fold), own), given.folds))
        data = build_dataset(source, scratch)
    if data.test is None and given.holdout:
        raise InputError(f"--holdout {given.holdout} holds out none of the {data.blocks.rows:,} rows")
    if data.test is None and test_table is not None:
        raise InputError(f"{test_table.origin} has no row with a {data.schema.target!r}")
    skipped = table.notes + (test_table.notes if test_table else [])
    weight, groups = source.outcome.weight, source.outcome.groups
    return replace(data, notes=source.notes(), skipped=skipped, weight_column=weight, groups=groups)


def _with_test_rows(fold: Dataset, folds: int) -> Dataset:
    if fold.test is None:
        raise InputError(f"--cv {folds} leaves a fold with no row to score. Ask for fewer folds")
    return fold


class FileSource(Source):
    """The rows of `table`, less any that are held out, to train on; and those of `test_table` to score on."""

    def __init__(
        self,
        given: TrainingFiles,
        table: Table,
        test_table: Table | None,
        scratch: Scratch,
        on_progress: OnProgress,
    ) -> None:
        self.options, self.threads, self.memory = given.options, given.threads, given.memory
        self._given, self._table, self._test_table = given, table, test_table
        self._scratch, self._on_progress = scratch, on_progress
        self.outcome, self._inputs, self._column_options = given.roles.resolve(table, given.options.formula)
        self._dropped: Counter[DropCause] = Counter()
        self._notes: list[Note] = []
        self._rare_classes = np.empty(0, np.intp)
        """Those that only held-out rows have. Such rows are trained on after all."""
        as_text = [name for name, kind in self._column_options.kinds.items() if kind == "category"]
        if self._column_options.formula is not None:
            as_text += self._column_options.formula.columns_read_as_text
        self._spool, self._outcome_spool = self._parse(as_text)
        if mixed := self._spool.mixed_columns():  # such a column is judged by its text, from its first row on
            del self._spool, self._outcome_spool  # their memory is needed again
            self._spool, self._outcome_spool = self._parse(as_text + mixed)
        if not self._spool.rows:
            raise InputError(f"{self._table.origin} has no rows")
        self._fold: int | None = None
        self._read_target()

    def fold(self, fold: int) -> "FileSource":
        """The same rows, split as in one fold. It must be gone over before this source is."""
        source = copy(self)
        source._fold, source._test_table, source._dropped = fold, None, Counter()
        if self.outcome.classes is not None:
            source._rare_classes = np.empty(0, np.intp)
            runs = source._split(self._outcome_spool, Counter(), with_held_out=False)
            trained = np.concatenate([np.unique(rows.target) for rows, _ in runs])
            source._rare_classes = np.setdiff1d(np.arange(len(self.outcome.classes)), trained)
        return source

    def describe(self) -> Description:
        schema = Schema(
            classes=SHARE_CLASSES if self.outcome.shares else self.outcome.classes,
            shares=self.outcome.shares,
            columns=self._table.names,
            target=self.outcome.target,
            response=self.outcome.response,
            offset=self.outcome.offset,
            exposure=self.outcome.exposure,
            reading={
                "header": self._table.headed,
                "separator": self._table.separator,
                "columns": {name: each.to_json() for name, each in self.outcome.readings.items()},
            },
        )
        return Description(schema, self._inputs, self._column_options)

    def chunks(self, schema: Schema) -> Partitions:
        return LocalPartitions.of(self._training_chunks)

    def parts(self, schema: Schema) -> Sequence[Partitions]:
        streams = [LocalPartitions.of(self._spooled_rows, min(self.threads, MAX_ENCODING_THREADS))]
        if (test_table := self._test_table) is not None:
            streams.append(LocalPartitions.of(lambda: self._test_rows(test_table, schema)))
        return [stream.map(self._as_part) for stream in streams]

    def check_size(self, model: str, needed: int) -> None:
        if needed > self._given.memory:
            size = f"{(needed >> 30) + 1}GB"
            raise InputError(
                f"fitting {model} takes about {size} of memory, which is more than is allowed. "
                f"Leave out a large category with --drop, or allow that much with --memory {size}"
            )

    def notes(self) -> list[Note]:
        """What was done with the rows and the target, once all the parts have been gone over."""
        dropped = [DroppedRows(count, cause) for cause, count in self._dropped.items() if count]
        return [*dropped, *self._notes]

    def _parse(self, as_text: list[str]) -> tuple[Spool, Spool]:
        """A spool of all the columns, and one of the outcome's alone, which is quicker to go over."""
        formula = self._column_options.formula
        prose = (
            [each.expression.name for each in formula.variables if each.function == "text"] if formula else []
        )
        spool = Spool(int(self._given.memory * SPOOL_SHARE), self._scratch, prose)
        outcome_spool = Spool(int(self._given.memory * OUTCOME_SPOOL_SHARE), self._scratch)
        wanted = list(dict.fromkeys([*self._inputs, *self.outcome.columns]))
        chunks = spool.record(self._table.chunks(Request(wanted, as_text)))
        outcomes = (chunk._replace(frame=chunk.frame[[ROW, *self.outcome.columns]]) for chunk in chunks)
        for _ in outcome_spool.record(outcomes):
            spool.expect(self._table.share_read)
            self._on_progress("reading", spool.rows, self._table.share_read)
        return spool, outcome_spool

    def _read_target(self) -> None:
        """Decide how the target is read, whether it has classes, and the loss unless one was given."""
        given, outcome = self._given, self.outcome
        classify = asked_to_classify(given.roles, given.options.loss if given.loss_given else None)
        outcome.find_readings(self._outcome_spool, classify, self._table.evidence)
        share, seed = given.holdout or 0, self.options.descent.random_state
        self._splitter = Splitter(outcome, self._outcome_spool, self._spool.rows, share, given.folds, seed)
        if (share or given.folds) and (outcome.groups or outcome.split_by):
            self._notes.append(HowRowsWereSplit(outcome.groups, outcome.split_by))
        allow_shares = given.loss_given and given.options.loss == "logistic" and not given.roles.classify
        targets = ((rows.target, held_out) for rows, held_out in self._split(self._outcome_spool, Counter()))
        self._rare_classes = find_classes(
            outcome, classify, targets, self._spool.rows, self._notes, allow_shares
        )
        if not given.loss_given:
            self.options = replace(self.options, loss=default_loss(outcome))

    def _split(
        self, chunks: Chunks, dropped: Counter[DropCause], with_held_out: bool = True
    ) -> Iterator[tuple[Labelled, bool]]:
        """The rows that count, in runs that are all for training (False) or all held out (True)."""
        first = 0
        for chunk in chunks:
            if not self._given.holdout and self._fold is None:
                yield self.outcome.labelled(chunk, dropped), False
                continue
            train, held_out = self._splitter.sides(chunk, first, self._fold)
            first += chunk.frame.height
            yield self.outcome.labelled(chunk.where(train), dropped), False
            if with_held_out or len(self._rare_classes):
                rows = self.outcome.labelled(chunk.where(held_out), dropped)
                rare = np.isin(rows.target, self._rare_classes)
                yield rows.where(rare), False
                if with_held_out:
                    yield rows.where(~rare), True

    def _training_chunks(self) -> Iterator[Chunk]:
        done = 0
        for rows, _ in ahead(self._split(self._spool, Counter(), with_held_out=False)):
            done += len(rows.target)
            self._on_progress("surveying", done, done / self._spool.rows)
            if len(rows.target):
                yield rows.chunk

    def _spooled_rows(self) -> Iterator[tuple[Labelled, bool]]:
        """The spool's last pass, in which it gives up its room to the blocks. A fold leaves it whole."""
        done, chunks = 0, self._spool.drain() if self._fold is None else self._spool
        for rows, held_out in self._split(chunks, self._dropped):
            if len(rows.target):
                yield rows, held_out
                done += len(rows.target)
                self._on_progress("encoding", done, done / self._spool.rows)

    def _test_rows(self, table: Table, schema: Schema) -> Iterator[tuple[Labelled, bool]]:
        """The rows of the test files, which need no groups and may lack the column of weights."""
        outcome, encoder = self.outcome, schema.encoder
        assert encoder is not None
        columns = [name for name in outcome.columns if name not in (outcome.groups, outcome.split_by)]
        if outcome.weight is not None and Names(table.names).get(outcome.weight) is None:
            columns.remove(outcome.weight)
            self._notes.append(UnweightedTestRows(table.origin, outcome.weight))
        if not self._table.headed and len(table.names) != len(self._table.names):
            raise InputError(
                f"{table.origin} has {len(table.names)} columns, but {self._table.origin} has "
                f"{len(self._table.names)}"
            )
        readings, outcome = outcome.readings | encoder.readings, copy(outcome)
        outcome.groups = outcome.split_by = None
        wanted = list(dict.fromkeys([*encoder.inputs, *columns]))
        done = 0
        for chunk in table.chunks(Request(wanted, readings={name: readings[name] for name in wanted})):
            rows = outcome.labelled(chunk, Counter())
            if len(rows.target):
                yield rows, True
            done += len(rows.target)
            self._on_progress("reading the test rows", done, table.share_read)

    def _as_part(self, split: tuple[Labelled, bool]) -> Part:
        (chunk, target), held_out = split
        self.outcome.check_domain(chunk, target, self.options.loss)
        return Part(chunk.frame, target, self.outcome.amounts(chunk), chunk.origin, held_out)
