"""The formula language: its parser, its tape and its derivatives. It imports no Numba.

A formula is data at every stage, and is never run as Python:

1. `parser.parse` turns the text into a `Formula`, an expression graph whose nodes are in evaluation order.
2. `tape.build_tape` binds its names to parameters and columns, and folds what is constant, into a `Tape`.
3. `tape.Interpreter` runs the tape with NumPy: forwards for values, and backwards for derivatives.
   `kernels/interpreter.py` runs the same tape in compiled code.

`model_parser` reads a model's formula, `y ~ a + b`, into terms, in which each `expression` is such a graph.

`operations` defines each operation and its partial derivatives once, for both interpreters. `composites`
writes comparisons, `where` and `voigt` in terms of them.
"""
