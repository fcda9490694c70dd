"""Statistical inference on a fitted model: what the data identify, standard errors, and the table.

`request` decides whether a fit gets errors, and `analysis.analyse` finds them, from these parts:

- `information`: the inverse of the Hessian, measured on all rows, and the columns that it can't tell apart.
- `absorbed`: the solve with the fixed effects' block of the Hessian.
- `refinement`: Newton's method from where the solver stopped, to a millionth of the errors.
- `counts`: the observations and degrees of freedom, by fixest's rules where there are fixed effects.
- `sandwich`: the middle of the robust and the clustered covariance.
- `likelihood`: the dispersion and the log-likelihood.

The model keeps a `result.Inference`. `contrasts` says which coefficients a table shows, `table` makes it,
and `summary` writes it out.
"""
