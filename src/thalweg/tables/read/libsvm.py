"""Read the LIBSVM format: on each line a label, then `index:value` for each entry that isn't zero."""

import re
from collections.abc import Iterator

import polars as pl

from thalweg.blocks.threads import ahead
from thalweg.core.wording import Note
from thalweg.core.wording.tables import MAX_NAME_LENGTH
from thalweg.errors import InputError
from thalweg.tables.chunk import KEPT, ROW
from thalweg.tables.read.options import Pieces, Request

JUDGED_LINES = 200  # at the start of a file, most of which must fit the format
LABEL, FEATURES = "label", "features"
_LINE = re.compile(r"\s*+(?:[-+]?[\d.][^\s:,;]*(?:\s+qid:\d+)?(?:\s|$))?(?:\s*\d+:[^\s:,;]+(?=\s|$))*+\s*")


def is_libsvm(lines: list[str]) -> bool:
    filled = [line for line in (line.partition("#")[0] for line in lines[:JUDGED_LINES]) if line.strip()]
    matching = [line for line in filled if _LINE.fullmatch(line)]
    return (
        2 * len(matching) > len(filled) and matching[0] is filled[0] and any(":" in line for line in matching)
    )


class Libsvm:
    def __init__(self, pieces: Pieces, origin: str) -> None:
        self.names = [LABEL, FEATURES]
        self.notes: list[Note] = []
        self._pieces, self._origin = pieces, origin

    def frames(self, request: Request) -> Iterator[pl.DataFrame]:
        row = 1
        for text in ahead(self._pieces(0)):
            lines = pl.Series("line", text.removesuffix("\n").split("\n")).to_frame().with_row_index(ROW, row)
            row += lines.height
            frame = self._parse(lines)
            yield frame.select(
                ROW, *request.columns, *(pl.col(name).alias(KEPT + name) for name in request.keep)
            )

    def _parse(self, lines: pl.DataFrame) -> pl.DataFrame:
        tidy = (
            pl.col("line")
            .str.replace_all(r"#.*|\sqid:\d+(?:\s|#.*|$)", " ")
            .str.replace_all(r"\s{2,}|[^\S ]", " ")
        )
        lines = lines.with_columns(tidy.str.strip_chars()).filter(pl.col("line") != "")
        first = pl.col("line").str.splitn(" ", 2).struct[0]
        labelled = ~first.str.contains(":", literal=True)
        lines = lines.with_columns(
            pl.when(labelled).then(first).alias(LABEL),
            words=pl.col("line").str.split(" ").list.slice(labelled.cast(pl.Int64)),
        )
        halves = pl.element().str.splitn(":", 2).struct
        entry = pl.struct(
            index=halves[0].cast(pl.Int64, strict=False), value=halves[1].cast(pl.Float64, strict=False)
        )
        frame = lines.with_columns(pl.col("words").list.eval(entry).alias(FEATURES))
        entries = frame[FEATURES].explode(empty_as_null=False).struct.unnest()
        sound = ((entries["index"] >= 0) & entries["value"].is_finite()).fill_null(False)
        if not sound.all():
            row, word = lines.select(ROW, "words").explode("words", empty_as_null=False).filter(~sound).row(0)
            raise InputError(
                f"{self._origin}, row {row}: {word[:MAX_NAME_LENGTH]!r} is not index:value "
                "with a finite value"
            )
        return frame
