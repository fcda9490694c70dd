"""The generalised linear model: its objective, and the solvers that minimise it.

    F(w, b) = Σᵢ weightᵢ·ℓ(yᵢ, xᵢᵀw + b + offsetᵢ) / Σᵢ weightᵢ + Σⱼ (ridgeⱼ·wⱼ²/2 + l1ⱼ·|wⱼ|)

`fit.fit_linear` is the entry, and `online.partial_fit_linear` takes a stream. `formulation` turns the rows'
`statistics` and the `options` into an `objective`, with its `scaling` and `penalty`. Where asked, `huber`
then chooses Huber's delta, and `cross_validation` the penalty. `parameters` has the layouts of w and b.

`method="auto"` is `solver.LinearSolver`, which composes these parts:

- `plan`: picks a solver and an estimate of the Hessian from the problem's shape, with the table of `costs`.
- `newton`: the damped Newton loop and the smoothing of a nonsmooth loss, with a `line_search` and a rule for
  `stopping`.
- `directions`: its direction for a smooth objective, Newton's or preconditioned L-BFGS. That uses a
  `hessian_estimate`, which `hessian` measures. `elimination` and `cholesky` factorise it, or else `nystrom`
  and `deflation` precondition with it.
- `narrow`: its direction on an array of few columns, where `sweeps` give the Hessian with each gradient.
- `rounded`: its start on an array of many columns, from a small copy of the rows.
- `proximal_newton`: its direction under L1, on a working set: by `coordinate_descent` on its Hessian, by
  `column_descent` of a `column_model` on a `column_store` where `working_columns` finds that cheaper, or else
  by `owl_qn`. `orthant_newton` finishes if those stall.
- `sdca`, `row_space`, `chunking` and `one_vs_rest`: specialised solvers for some shapes. Newton's method
  finishes what they leave.
- `certificate`: keeps a lower bound on the optimum, which `duality` derives, and decides `converged`.
  `separation` explains an objective that has no minimum.

A named rule sees the objective through `first_order.LinearProblem`, and `sgd` takes its steps. Every pass
over the rows is a function of `kernels/`, mapped over the blocks and summed.
"""
