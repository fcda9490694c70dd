"""Fit to, and predict for, data that comes in parts and is never all in this process's memory."""

import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np

from thalweg.blocks.cluster import OnCluster
from thalweg.blocks.scratch import Scratch
from thalweg.blocks.source import Blocks
from thalweg.errors import InputError
from thalweg.model import arrays
from thalweg.model.examples import Examples, block_of, check_size, linear_predictions
from thalweg.model.labels import MOST_CLASSES, check_classes, encode_labels, weighty
from thalweg.model.model import Model, Schema
from thalweg.model.partitions import Part, batches, delayed_parts, is_dask, part_lengths
from thalweg.model.store import Store, default_memory


@contextmanager
def training_blocks(examples: Examples, classifies: bool, threads: int) -> Iterator[tuple[Blocks, Schema]]:
    """The rows on the cluster's workers where a Dask client is running, and else in memory or on disk."""
    client = _running_client() if is_dask(examples.X) else None
    if client is not None:
        remote = _Remote(client, client.compute(delayed_parts(examples)), classifies)
        schema = _survey(remote)
        blocks = OnCluster(client, remote.submit(block_of, schema))
        remote.futures.clear()  # Dask keeps the recipe, and frees the raw partitions
        yield blocks, schema
        return
    parts = _Local(examples, classifies)
    schema = _survey(parts)
    with Scratch() as scratch:
        store = Store(scratch, default_memory(), threads)
        for block in parts.map(block_of, schema):
            store.append(block)
        yield store.blocks(), schema


def predicted_in_parts(model: Model, finish: Callable[..., np.ndarray], examples: Examples) -> Any:
    """A lazy Dask array for Dask input, and an array for a LazyFrame."""
    empty = finish(model, np.empty((0, len(model.coef))))
    if not is_dask(examples.X):
        return np.concatenate([empty, *(_predicted(part, model, finish) for part in batches(examples))])
    import dask
    import dask.array

    task = dask.delayed(partial(_predicted, model=model, finish=finish), pure=False)
    return dask.array.concatenate(
        [
            dask.array.from_delayed(task(part), (length, *empty.shape[1:]), meta=empty)
            for part, length in zip(delayed_parts(examples), part_lengths(examples.X), strict=True)
        ]
    )


class _Local:
    """Parts that this process computes again for each pass over them."""

    def __init__(self, examples: Examples, classifies: bool) -> None:
        self.examples, self.classifies = examples, classifies

    def map(self, function: Callable[..., Any], *arguments: Any) -> Iterable[Any]:
        if is_dask(self.examples.X):
            parts: Iterable[Part] = (part.compute() for part in delayed_parts(self.examples))
        else:
            parts = batches(self.examples)
        return (_apply(part, self.classifies, function, arguments) for part in parts)

    def __call__(self) -> Iterable[Any]:
        return self.map(_chunk)


class _Remote:
    """Parts on a cluster's workers."""

    def __init__(self, client: Any, futures: list[Any], classifies: bool) -> None:
        self.client, self.futures, self.classifies = client, futures, classifies

    def submit(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        task = partial(_apply, classifies=self.classifies, function=function, arguments=arguments)
        return self.client.map(task, self.futures, pure=False)

    def map(self, function: Callable[..., Any], *arguments: Any) -> Iterable[Any]:
        return self.client.gather(self.submit(function, *arguments))

    def fold(self, step: Callable[[Any, Any], Any], state: Any) -> Any:
        """Take the encoder's tallies from one part to the next, so that the rows need not travel."""
        tallies: Any = pickle.dumps((step, state))
        for chunk in self.submit(_chunk):
            tallies = self.client.submit(_advance, tallies, chunk, pure=False)
        return pickle.loads(tallies.result())[1]


def _advance(tallies: bytes, chunk: Any) -> bytes:
    step, state = pickle.loads(tallies)
    return pickle.dumps((step, step(state, chunk)))


def _survey(parts: Any) -> Schema:
    """The classes, and the encoder of a frame, from all the parts."""
    looks = list(parts.map(_look, parts.classifies))
    shapes, labels, kinds = zip(*looks, strict=True) if looks else ([(0, 0)], [], [])
    check_size(sum(rows for rows, _ in shapes), shapes[0][1])
    classes = None
    if parts.classifies:
        classes, _ = encode_labels(np.concatenate([own for own in labels if len(own)] or labels))
        check_classes(classes)
    if kinds[0] is None:
        return Schema(classes=classes)
    import polars as pl

    from thalweg.tables.encoder import Encoder
    from thalweg.tables.survey import Wishes

    categories = {name: "category" for name, dtype in kinds[0].items() if dtype in (pl.Categorical, pl.Enum)}
    columns = list(kinds[0])
    encoder = Encoder.from_passes(parts, columns, Wishes(categories, keep_numbers=True))
    return Schema(classes=classes, encoder=encoder, columns=columns)


def _look(checked: Examples, classifies: bool) -> tuple[tuple[int, int], np.ndarray | None, Any]:
    """A part's shape, its classes, and a frame's column types."""
    labels = weighty(*encode_labels(checked.y), checked.weight) if classifies else None
    if labels is not None and len(labels) > MOST_CLASSES:
        check_classes(labels)
    return checked.shape, labels, checked.X.schema if arrays.is_frame(checked.X) else None


def _chunk(checked: Examples) -> Any:
    from thalweg.tables.chunk import Chunk

    chunk = Chunk(checked.X, weight=checked.weight)
    return chunk if checked.weight is None else chunk.where(checked.weight > 0)


def _apply(part: Part, classifies: bool, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    with _located(part[1]):
        return function(part[0].checked(classifies), *arguments)


def _predicted(part: Part, model: Model, finish: Callable[..., np.ndarray]) -> np.ndarray:
    with _located(part[1]):
        return finish(model, linear_predictions(model, part[0].X, part[0].offset))


@contextmanager
def _located(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}{error}") from None


def _running_client() -> Any:
    if "distributed" in sys.modules:
        with suppress(ValueError):
            return sys.modules["distributed"].get_client()
    return None
