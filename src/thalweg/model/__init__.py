"""A fitted model: fit, predict, score and save.

`model.Schema` is what is known of the data before the descent, and `model.Model` adds the coefficients.
`thalweg.ingest` hands over a `dataset.Dataset`: blocks of rows and their schema. `fit.fit_model` gives those
to the solver in `thalweg.glm`, from a point that `starts` may choose. `inference` then adds the standard
errors. `training.train` wraps the fit for the command line with a `checkpoint`, a cluster and an
`evaluation`, which sets the model's `scores` beside those of its `baseline`. `advice` finds what a person
might miss. `predict` applies a model to new rows. `saving` writes its file, and reads it through `migration`
and `validation`.
"""
