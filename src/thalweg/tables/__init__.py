"""Read a table, and encode its columns.

`read` turns a file's bytes into a stream of `chunk.Chunk`s, and `encode` turns chunks into a model's rows.
Between them a `spool` keeps the chunks, so that a file is parsed once. What a column's cells mean
is its `reading.Reading`, which rests on `cells`, `marks`, `clocks` and `dates`, and on the user's `hints`.
`names` finds a column, and `sharing` spreads a large chunk's work over threads.

Beside these, `numbers` reads plain columns for a formula, and `writing` writes CSV.
"""
