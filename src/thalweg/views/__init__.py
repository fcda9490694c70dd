"""Plots, pages, comparisons, lessons and the explorer, all drawn from a Run or a model.

- `runs` takes one run or several, `canvas` and `lettering` have what all plots share.
- `curves`, `bars`, `fits`, `contours`, `surfaces` and `animation` are the plots of `thalweg.plot`. The last
  three draw a `grid` of losses on a `plane`, within `ranges`, and lay `paths` over it.
- `report` writes a page of `sections`, which `run_page`, `model_page`, `curve_page` and `curve_groups`
  choose, and whose pictures `page` renders.
- `comparison` runs several rules or `rates`, and `outcomes` says how each ended.
"""
