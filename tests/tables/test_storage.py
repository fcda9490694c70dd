"""The narrow types in which parsed and encoded rows are kept lose nothing."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from thalweg.blocks.scratch import Scratch
from thalweg.tables.chunk import Chunk
from thalweg.tables.encode.encoder import Encoder
from thalweg.tables.encode.features import Category
from thalweg.tables.spool import Spool


def test_spilled_columns_come_back_in_their_own_types():
    ends = [1, 200, 40_000, 2**40, 0.5, 0.1]  # after many rows that any type would hold
    frame = pl.DataFrame({str(end): np.append(np.arange(100) % 2, end) for end in ends})
    with Scratch() as scratch:
        spool = Spool(0, scratch)
        list(spool.record([Chunk(frame)]))
        for chunks in (spool, spool.drain()):
            assert_frame_equal(next(iter(chunks)).frame, frame, check_exact=True)


@pytest.mark.parametrize("count", [2**15 - 1, 2**15, 2**15 + 1])
def test_the_last_level_keeps_its_column_around_the_limit_of_short_codes(count):
    levels = [f"v{level}" for level in range(count)]
    rows = Encoder([Category("c", levels)], {}).encode(pl.DataFrame({"c": [levels[-1], "new", "v0"]}))
    assert rows.codes[:, 0].tolist() == [count - 1, -1, 0]
