"""What every descent shares.

`driver` runs a solver, records its `history`, and returns a `run.Run`, whose ending `wording` puts into
words. The rest is plumbing: `checks` of arrays, `text` and a `progress` bar for the terminal, `writing` a
file safely, and a guard against `forks`.
"""
