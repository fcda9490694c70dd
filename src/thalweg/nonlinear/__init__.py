"""The solver for functions and curves: `minimize` and `curve_fit` end here.

The problem:

- `box` holds the variables' start, bounds and scales, which `inputs` reads from the user's arguments.
- `oracle` gives values and derivatives, counts them, and knows their noise. `formula_oracles` and
  `python_oracles` implement it, and `differences` stands in where there is no gradient.

`starts.minimize_from_starts` runs one descent for each start. With `method="auto"` a descent is
`solver.FunctionSolver`, which alternates two phases:

1. Steps, until they become short: Levenberg-Marquardt for a sum of squares, and else `bfgs` with the Wolfe
   `line_search`. `scales` makes the first steps independent of the variables' units.
2. The stopping test, `optimality`. It measures the `curvature`, and confirms a minimum of the
   `quadratic_model` or takes a `trust_region` step on it. Where rounding or `noise` spoils that model,
   `narrow_valleys` measures it in a basis of its own, as it does for a function that is `rough`. If the
   curvature settles nothing, `degenerate` decides from `profiles` of f and, at a kink, from sampled
   gradients (`nonsmooth` and `gradient_sampling`).

With `method="newton"` the steps of the first phase are trust-region steps too. `budget` can end any descent.

With a named rule, `thalweg.firstorder` runs the descent. `first_order` presents the oracle to it, and
`rule_steps` takes the steps.

`results` has what the user gets, and `least_squares/` all that is particular to curves. Every verdict is
worded in `core/wording/functions.py`.

Docstrings cite Nocedal and Wright, Numerical Optimization, second edition (2006), by its authors' names.
"""
