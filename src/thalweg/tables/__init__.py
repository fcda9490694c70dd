"""Read a file, and encode its columns.

Reading, from bytes to chunks of rows (`files.Table` is the way in):
    content     decompresses and decodes
    layout      finds a text table's separator in its first `records`, and its `header`
    footer, decimals    what ends a text table, and its decimal mark
    delimited, workbook, parquet, libsvm    one format each, behind `reading.Reader`
    chunk, names    what a reader gives, and how its columns are found
    spool       keeps the chunks, so that a file is parsed once
    frames      a pandas frame instead of a file

Encoding, from chunks to a model's rows (`encoder.Encoder` is the way in):
    cells, dates    what a cell's text means
    tally, kinds, column    what a column holds
    survey      what to do with each column, which is one of `features`
    outcome     the target, the weight and the exposure

Beside these, `numbers` reads plain columns for a formula, and `writing` writes CSV.
"""
