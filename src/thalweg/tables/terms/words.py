"""Free text as words weighted by TF-IDF."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from thalweg.blocks.rows import Csr
from thalweg.blocks.threads import ahead
from thalweg.formula.expression import Expression
from thalweg.tables import cells
from thalweg.tables.terms.factors import TIE, Factor
from thalweg.tables.terms.inputs import Inputs

MAX_WORDS = 200_000  # the commonest are kept; rarer ones are in too few rows to learn from
BATCH_BYTES = 1 << 19  # of text at a time, so that its words stay in the cache
MAX_REMEMBERED_BYTES = 64 << 20  # of the training texts' words, which then need not be split again
LAST_ASCII = 0x7F
LAST_LETTER = 0x323AF  # of Unicode's planes for scripts
LAST_MARK = 0xFFFF  # those of living scripts; looking up the rest would triple the time to start
# Thai, Lao and Tibetan; Burmese; Khmer; Japanese kana; Han and its extensions.
WITHOUT_SPACES = (
    "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3005-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af"
)


@cache
def _character_kinds(last: int) -> np.ndarray:
    """The kind of each code point up to the `last`."""
    from thalweg.kernels.words import LETTER, MARK, SYLLABLE

    codes = np.arange(last + 1, dtype="<u4")
    characters, kinds = codes.tobytes().decode("utf-32-le", "surrogatepass"), np.zeros(len(codes), np.uint8)
    patterns = {LETTER: r"\w+"}
    if last > LAST_ASCII:
        patterns[SYLLABLE] = rf"(?:(?=\w)[{WITHOUT_SPACES}])++"
    for kind, pattern in patterns.items():
        for run in re.finditer(pattern, characters):
            kinds[run.start() : run.end()] = kind
    others = np.flatnonzero(kinds[: LAST_MARK + 1] == 0).tolist()
    kinds[[code for code in others if unicodedata.category(characters[code]).startswith("M")]] = MARK
    return kinds


class Words(NamedTuple):
    """Words as stretches of UTF-8 `text`, and the row that each is from."""

    text: np.ndarray
    begins: np.ndarray
    ends: np.ndarray
    rows: np.ndarray

    @classmethod
    def whole(cls, texts: pl.Series) -> "Words":
        """Each text as one word, followed by a line break."""
        lengths = texts.str.len_bytes().to_numpy().astype(np.int64)
        ends = np.cumsum(lengths + 1) - 1
        joined = texts.str.join("\n").cast(pl.Binary).item() + b"\n"
        return cls(np.frombuffer(joined, np.uint8).copy(), ends - lengths, ends, np.arange(len(texts)))

    @classmethod
    def split(cls, texts: pl.Series, ngrams: int) -> "Words":
        """The words in lower case, and the runs of up to `ngrams` of them.

        In a script without spaces each character stands for a word, and the runs are one longer, since most
        of its words have two characters.
        """
        from thalweg.kernels.words import split_words

        beyond_ascii = (texts.str.len_bytes() != texts.str.len_chars()).arg_true()
        if len(beyond_ascii):
            texts = texts.clone().scatter(beyond_ascii, texts.gather(beyond_ascii).str.normalize("NFKC"))
        text, _, row_ends, _ = cls.whole(texts.str.to_lowercase())
        tidy, tokens = np.empty(2 * len(text), np.uint8), np.empty((4, len(text) // 2 + 1), np.int64)
        kinds = _character_kinds(LAST_LETTER if len(beyond_ascii) else LAST_ASCII)
        begins, ends, rows, runs = tokens[:, : split_words(text, row_ends + 1, kinds, tidy, tokens)]
        grams = [(begins, ends, rows)]
        for further in range(1, ngrams + 1):
            within = rows if further < ngrams else runs
            first = np.flatnonzero(within[:-further] == within[further:])
            grams.append((begins[first], ends[first + further], rows[first]))
        grams = grams[:1] + [each for each in grams[1:] if len(each[0])]
        return cls(tidy, *(map(np.concatenate, zip(*grams, strict=True)) if len(grams) > 1 else grams[0]))

    def hashes(self) -> np.ndarray:
        from thalweg.kernels.words import hash_words

        hashes = np.empty(len(self.begins), np.uint64)
        hash_words(self.text, self.begins, self.ends, hashes)
        return hashes

    def spelled(self, chosen: np.ndarray) -> bytes:
        """The `chosen` words, with a line break after each."""
        lengths = self.ends[chosen] - self.begins[chosen] + 1
        ends = np.cumsum(lengths)
        spelled = self.text[
            np.arange(lengths.sum()) + np.repeat(self.begins[chosen] - ends + lengths, lengths)
        ]
        spelled[ends - 1] = ord("\n")
        return spelled.tobytes()


class WordIndex:
    """Numbers words by their 64-bit hashes. Among a million words, two share one once in 30 million times."""

    def __init__(self) -> None:
        self.size = 0
        self._table = np.zeros((1, 2), np.uint64)

    def find(self, hashes: np.ndarray, add: bool = False) -> np.ndarray:
        """Each word's number, or -1. With `add`, new words get the next numbers in turn."""
        from thalweg.kernels.words import number_words

        if add and 2 * (self.size + len(hashes)) > len(self._table):
            held = self._table[self._table[:, 0] > 0]
            known = np.empty(self.size, np.uint64)
            known[held[:, 1]] = held[:, 0]
            self._table = np.zeros((2 << (self.size + len(hashes)).bit_length(), 2), np.uint64)
            number_words(known, self._table, 0, True, np.empty(self.size, np.int64))
        numbers = np.empty(len(hashes), np.int64)
        number_words(hashes, self._table, self.size, add, numbers)
        self.size = max(self.size, int(numbers.max(initial=-1)) + 1)
        return numbers


class Batch(NamedTuple):
    """A run of a chunk's texts, with a `key` by which the same texts are known again."""

    run: slice
    texts: pl.Series
    key: int


class Numbered(NamedTuple):
    """The words of a batch: the row and the number of each. -1 is a word that has no number."""

    rows: np.ndarray
    numbers: np.ndarray


def _batches(inputs: Inputs, column: str) -> list[Batch]:
    """A column's texts in runs of about `BATCH_BYTES`. A gap is an empty text."""
    given = cells.with_gaps(inputs.chunk.frame[column], inputs.features[column].reading.na)
    texts = cells.spelled(given).fill_null("")
    batch = np.cumsum(texts.str.len_bytes().to_numpy() + 1, dtype=np.int64) // BATCH_BYTES
    starts, hashes = np.flatnonzero(np.diff(batch, prepend=-1)).tolist(), texts.hash().to_numpy()
    runs = (slice(*ends) for ends in pairwise([*starts, len(texts)]))
    return [Batch(run, texts[run], hash(hashes[run].tobytes())) for run in runs]


def _split(batches: list[Batch], ngrams: int) -> Iterator[Words]:
    """Each batch's words. Another thread splits the next while one is counted."""
    words = (Words.split(batch.texts, ngrams) for batch in batches)
    return ahead(words, 2) if len(batches) > 1 else words


def _counted(rows: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The different pairs of a row and a known word, in order, and how often each occurs."""
    pairs = (rows.astype(np.int64, copy=False) << 32 | numbers)[numbers >= 0]
    pairs.sort()
    first = np.flatnonzero(np.concatenate([pairs[:1] >= 0, pairs[1:] != pairs[:-1]]))
    counts, pairs = np.diff(first, append=len(pairs)), pairs[first]
    return pairs >> 32, pairs & 0xFFFFFFFF, counts


@dataclass(eq=False)
class Text(Factor):
    """A word's count times its `idf`, with each row scaled to a length of 1 (Salton and Buckley, 1988)."""

    ngrams: int
    words: list[str]
    idf: list[float]
    remembered: dict[int, Numbered] = field(default_factory=dict, repr=False)
    """By their keys, batches whose words the vocabulary has already found. Each is used once."""
    kind = "text"

    def names(self) -> list[str]:
        prefix = self.name + "="
        return [prefix + word for word in self.words]

    def sparse_rows(self, inputs: Inputs) -> Csr:
        """A column for each of `words`. Other words are ignored."""
        idf = self._idf
        parts = [(np.empty(0), np.empty(0, np.int32), np.zeros(1, np.int64))]
        for run, numbered in self._numbered(_batches(inputs, self.expression.name)):
            rows, columns, counts = _counted(*numbered)
            values = counts * idf[columns]
            values /= np.sqrt(np.bincount(rows, values * values))[rows]
            parts.append(
                (values, columns.astype(np.int32), np.bincount(rows, minlength=run.stop - run.start))
            )
        values, columns, lengths = map(np.concatenate, zip(*parts, strict=True))
        return Csr(values, columns, np.cumsum(lengths), len(self.words))

    def _numbered(self, batches: list[Batch]) -> Iterator[tuple[slice, Numbered]]:
        known = [self.remembered.pop(batch.key, None) for batch in batches]
        rest = _split([batch for batch, found in zip(batches, known, strict=True) if not found], self.ngrams)
        for batch, found in zip(batches, known, strict=True):
            if found is None:
                words = next(rest)
                found = Numbered(words.rows, self._index.find(words.hashes()))
            yield batch.run, found

    @cached_property
    def _idf(self) -> np.ndarray:
        return np.array(self.idf)

    @cached_property
    def _index(self) -> WordIndex:
        index = WordIndex()
        index.find(Words.whole(pl.Series(self.words, dtype=pl.String)).hashes(), add=True)
        return index


class Vocabulary:
    """Adds up, chunk by chunk, the weight of the rows that have each word."""

    def __init__(self, column: str, ngrams: int) -> None:
        self._column, self._ngrams = column, ngrams
        self._index, self._spellings = WordIndex(), list[bytes]()
        self._frequency = np.zeros(0)
        self._rows, self._weight = 0, 0.0
        self._remembered: dict[int, Numbered] = {}
        self._free_bytes = MAX_REMEMBERED_BYTES

    def __getstate__(self) -> dict[str, Any]:
        """On a cluster the rows are encoded by other processes, so nothing is remembered."""
        return vars(self) | {"_remembered": {}, "_free_bytes": 0}

    def add(self, inputs: Inputs) -> None:
        weight = np.ones(inputs.chunk.frame.height) if inputs.chunk.weight is None else inputs.chunk.weight
        self._rows, self._weight = self._rows + len(weight), self._weight + weight.sum()
        batches = _batches(inputs, self._column)
        for batch, words in zip(batches, _split(batches, self._ngrams), strict=True):
            known = self._index.size
            numbers = self._index.find(words.hashes(), add=True)
            self._remember(batch, words.rows, numbers)
            # New words are numbered in turn, so each first stands where the greatest number so far rises.
            new = np.flatnonzero(numbers >= known)
            first = new[np.diff(np.maximum.accumulate(numbers[new]), prepend=known - 1) > 0]
            self._spellings.append(words.spelled(first))
            if self._index.size > len(self._frequency):
                self._frequency = np.pad(self._frequency, (0, self._index.size))
            rows, numbers, _ = _counted(words.rows, numbers)
            np.add.at(self._frequency, numbers, weight[batch.run][rows])

    def _remember(self, batch: Batch, rows: np.ndarray, numbers: np.ndarray) -> None:
        row_type = np.min_scalar_type(len(batch.texts))
        self._free_bytes -= len(rows) * (row_type.itemsize + 4)
        if self._free_bytes >= 0:
            self._remembered[batch.key] = Numbered(rows.astype(row_type), numbers.astype(np.int32))

    def end_pass(self) -> bool:
        return True

    def factor(self, name: str, expression: Expression) -> Text:
        """The words in order, each with the idf ln((1 + rows) / (1 + rows that have it)) + 1."""
        count = max(self._weight, self._rows)  # weights with a mean below 1 are no counts
        frequency = self._frequency[: self._index.size] * (count / self._weight)
        words = pl.Series([b"".join(self._spellings).decode()]).str.split("\n").item().head(len(frequency))
        table = pl.DataFrame({"word": words, "frequency": frequency}).with_row_index()
        if (
            len(frequency) > MAX_WORDS
        ):  # all that tie with the first to go are dropped, so order plays no part
            table = table.filter(frequency > np.partition(frequency, -MAX_WORDS - 1)[-MAX_WORDS - 1] * TIE)
        numbers, words, kept = table.sort("word")
        columns = np.full(len(frequency), -1, np.int32)
        columns[numbers.to_numpy()] = np.arange(len(words))
        for each in self._remembered.values():
            each.numbers[:] = columns.take(each.numbers)
        idf = np.log((1 + count) / (1 + kept.to_numpy())) + 1
        return Text(name, expression, self._ngrams, words.to_list(), idf.tolist(), self._remembered)
