"""Put the terms' entries into rows, in the layout that takes the least memory."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

import numpy as np

from thalweg.blocks.rows import Coded, Csr, Rows, code_type
from thalweg.glm.predictor import linear_predictor
from thalweg.tables.encode.encoder import moved
from thalweg.tables.sharing import over_tiles, shared
from thalweg.tables.terms.factors import Entries, Gap
from thalweg.tables.terms.inputs import Inputs
from thalweg.tables.terms.term import Term
from thalweg.tables.terms.words import Text

NUMBER_BYTES, CODE_BYTES = 8, 4
TILE_BYTES = 2 << 20  # of finished rows at a time, so that every term writes into the cache
MIN_TILE_ROWS = 1024  # with fewer, the cost of each term's calls would dominate


class Layout:
    """The order of the terms' columns, and whether the rows are `Coded` or `Csr`.

    Terms with numbers come first, then gaps, categories and fixed effects, as `Coded` needs, and then text.
    """

    def __init__(self, terms: Sequence[Term]) -> None:
        self.texts = [term for term in terms if isinstance(term.factors[0], Text)]
        self.numeric = [term for term in terms if term.numerics]
        coded = [term for term in terms if term.categories and not term.numerics]
        self.coded = sorted(coded, key=lambda term: (term.fixed_effect, not isinstance(term.factors[0], Gap)))
        self.terms = self.numeric + self.coded + self.texts
        *starts, self.width = accumulate((term.width for term in self.terms), initial=0)
        self.starts = dict(zip(self.terms, starts, strict=True))
        self._numbers = sum(term.width for term in self.numeric)
        entries = sum(term.entries_per_row for term in self.numeric + self.coded)
        as_coded = NUMBER_BYTES * self._numbers + CODE_BYTES * len(self.coded)
        as_sparse = (NUMBER_BYTES + CODE_BYTES) * entries + NUMBER_BYTES
        self.sparse = bool(self.texts) or as_sparse < as_coded
        self.bytes_per_row = as_sparse if self.sparse else as_coded
        """Not counting the words of a text."""
        self._tile_rows = max(MIN_TILE_ROWS, TILE_BYTES // max(1, self.bytes_per_row))

    def rows(self, inputs: Inputs, threads: int = 1) -> Rows:
        """The design of a chunk."""
        return self._sparse_rows(inputs) if self.sparse else self._coded_rows(inputs, threads)

    def product(self, inputs: Inputs, coef: np.ndarray) -> np.ndarray:
        """`rows(inputs) @ coef.T`, without making the rows. Only a text needs Numba for it."""
        z = np.zeros((inputs.chunk.frame.height, len(coef)))
        own = {term: coef[:, start : start + term.width] for term, start in self.starts.items()}
        # The last row is for the entries that have no column.
        padded = [np.pad(own[term].T, [(0, 1), (0, 0)]) for term in self.numeric + self.coded]
        for run, tile in self._tiles(inputs, compiled=False):
            for (values, columns), weights in zip(tile, padded, strict=True):
                z[run] += np.einsum("re,reo->ro", values, weights.take(columns, axis=0))
        for term, words in zip(self.texts, self._words(inputs), strict=True):
            z += linear_predictor(words, own[term], np.zeros(len(coef)))
        return z

    def _words(self, inputs: Inputs) -> list[Csr]:
        factors = (each for term in self.texts for each in term.factors)
        return [each.sparse_rows(inputs) for each in factors if isinstance(each, Text)]

    def _coded_rows(self, inputs: Inputs, threads: int) -> Rows:
        from thalweg.kernels.design import scatter_entries
        from thalweg.kernels.storage import frozen

        height = inputs.chunk.frame.height
        numbers = np.zeros((height, self._numbers))
        codes = np.empty((height, len(self.coded)), code_type(self.width))
        entries_of = self._reader(inputs, threads=threads)

        def fill(run: slice) -> None:
            tile = entries_of(run)
            for term, (values, columns) in zip(self.numeric, tile, strict=False):
                scatter_entries(frozen(values), frozen(columns), self.starts[term], numbers[run])
            for at, (term, (_, columns)) in enumerate(
                zip(self.coded, tile[len(self.numeric) :], strict=True)
            ):
                codes[run, at] = moved(columns[:, 0], self.starts[term])

        over_tiles(fill, height, self._tile_rows, threads)
        return Coded(numbers, codes, self.width) if self.coded else numbers

    def _sparse_rows(self, inputs: Inputs) -> Rows:
        from thalweg.kernels.design import append_entries
        from thalweg.kernels.storage import frozen

        texts = self._words(inputs)
        if len(self.terms) == len(texts) == 1:
            return texts[0]
        height = inputs.chunk.frame.height
        most = height * sum(term.entries_per_row for term in self.numeric + self.coded)
        most += sum(len(text.values) for text in texts)
        values, columns, starts = np.empty(most), np.empty(most, np.int32), np.zeros(height + 1, np.int64)
        for run, tile in self._tiles(inputs):
            parts = [(*each, np.arange(run.stop - run.start + 1) * each.columns.shape[1]) for each in tile]
            parts += [(text.values, text.columns, text.starts[run.start : run.stop + 1]) for text in texts]
            lengths = sum(np.diff(own_starts) for _, _, own_starts in parts)
            lengths -= sum(np.count_nonzero(each.columns < 0, axis=1) for each in tile)
            starts[run.start + 1 : run.stop + 1] = starts[run.start] + np.cumsum(lengths)
            ends = starts[run].copy()
            for term, part in zip(self.terms, parts, strict=True):
                append_entries(
                    *(frozen(each.ravel()) for each in part), self.starts[term], ends, values, columns
                )
        return Csr(values[: starts[-1]], columns[: starts[-1]], starts, self.width)

    def _tiles(self, inputs: Inputs, compiled: bool = True) -> Iterator[tuple[slice, list[Entries]]]:
        """Runs of rows, with the entries of each term but the texts."""
        height, entries_of = inputs.chunk.frame.height, self._reader(inputs, compiled)
        for first in range(0, height, self._tile_rows):
            yield (run := slice(first, min(first + self._tile_rows, height))), entries_of(run)

    def _reader(
        self, inputs: Inputs, compiled: bool = True, threads: int = 1
    ) -> Callable[[slice], list[Entries]]:
        """What gives those entries for any run of rows."""
        terms = self.numeric + self.coded
        if inputs.new is None:  # threads would count in no fixed order
            columns = {
                name: None for term in terms for each in term.factors for name in each.expression.columns
            }
            shared(inputs.encoded, columns, inputs.chunk.frame.height, threads)
        read = {term: term.read(inputs) for term in terms}
        return lambda run: [
            term.entries([each[run] for each in positions], [each[run] for each in values], compiled)
            for term, (positions, values) in read.items()
        ]
