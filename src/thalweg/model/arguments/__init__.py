"""What a Python caller passes to `fit` and `predict`.

`arrays` checks one argument and `examples` all of them. `cutting` splits lazy and Dask data, and `parts` maps
functions over the pieces. `learning` and `starts` serve `fit`, and `predicting` serves `predict`.
"""
