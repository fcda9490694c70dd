"""The careful pandas and scikit-learn script that `thalweg fit` replaces: impute, one-hot, scale, fit.

`python pipeline.py FILE 'RECIPE AS JSON'` runs it as a process of its own. A third argument saves
the pipeline there, or, if that file exists, writes its predictions instead.
"""

import json
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def read_workbook(path):
    import polars as pl  # pandas would need one more package

    return pd.DataFrame(pl.read_excel(path).to_dict(as_series=False))


def read(path, recipe):
    """The inputs, the target (with its gaps) and the weights."""
    reader = read_workbook if str(path).endswith(".xlsx") else pd.read_csv
    frame = reader(path, **recipe.get("read", {})).dropna(how="all").dropna(how="all", axis=1)
    frame.columns = frame.columns.astype(str)
    for name, spelling in recipe.get("dates", {}).items():
        frame[name] = pd.to_datetime(frame[name], format=spelling).astype("int64")
    target = frame.pop(recipe["target"])
    weight = frame.pop(recipe["exposure"]) if "exposure" in recipe else None
    return frame.drop(columns=recipe.get("drop", [])), target if weight is None else target / weight, weight


def fit(inputs, target, weight, recipe):
    encode = make_column_transformer(
        (
            make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()),
            make_column_selector(dtype_include=np.number),
        ),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude=np.number)),
    )
    if weight is not None:
        model = PoissonRegressor(alpha=1 / weight.sum(), solver="newton-cholesky")
    else:
        model = LogisticRegression(max_iter=5000) if recipe.get("classify") else LinearRegression()
    known = target.notna()
    model.fit(
        encode.fit_transform(inputs[known]),
        target[known],
        sample_weight=None if weight is None else weight[known],
    )
    return make_pipeline(encode, model)


if __name__ == "__main__":
    recipe = json.loads(sys.argv[2])
    inputs, target, weight = read(sys.argv[1], recipe)
    saved = Path(sys.argv[3]) if sys.argv[3:] else None
    if saved and saved.exists():
        pd.DataFrame({"prediction": joblib.load(saved).predict(inputs)}).to_csv(sys.stdout, index=False)
    else:
        model, known = fit(inputs, target, weight, recipe), target.notna()
        print(model.score(inputs[known], target[known]))
        if saved:
            joblib.dump(model, saved)
