"""A fitted model: fit, predict, cross-validate, score, save and load.

Rows come in from files (`dataset`, with `roles`, `target` and `holdout`) or from Python (`arguments/`), as
blocks and a `model.Schema`. `fit` finds the coefficients, with `options`, `problem`, `robust`, `terrain`,
`cross_validation` and `folds`. `training` makes them a `model.Model`, with `checkpoint`, `scores` and
`saving`. `applying` predicts for files, and `predictor` for rows that are already numbers.
"""
