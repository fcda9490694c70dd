"""Any differentiable model: a Python function of structured parameters, with or without rows of data.

`structure` lays the start's arrays out as one vector, and `constraints` does the same for `bounds` and
`fixed`. A `model.Model` evaluates the user's function at such a vector, on a batch of `rows`. It has three
forms: `numpy_model`, `jax_model` and `torch_model`.

`route` picks the solver. Without batches, `oracle` presents the model to `nonlinear/`. Otherwise `batches`
drives the `solver`, which runs passes of `steps` at a rate that is given or that `rate_search` finds, and
`diagnosis` says how they ended.
"""
