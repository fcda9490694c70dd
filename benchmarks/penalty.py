"""The Classifier's default penalty against scikit-learn's, by accuracy and log-loss on a held-out quarter.

python benchmarks/penalty.py
"""

import warnings

import numpy as np
import problems
from sklearn import datasets
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import log_loss
from sklearn.preprocessing import normalize

import thalweg as tw


def sets():
    counts, groups = problems.libsvm("news20.bz2")
    tfidf = TfidfTransformer().fit_transform(counts)
    yield "news20, counts", counts, groups
    yield "news20, rows of length 1", normalize(counts), groups
    yield "news20, TF-IDF", tfidf, groups
    yield "news20, TF-IDF, two classes", tfidf, groups <= 10
    for name in ("a9a", "w8a", "mnist", "letter"):
        problem = problems.RACE[name]()
        yield name, problem.X, problem.y
    for name in ("breast_cancer", "wine", "digits", "iris"):
        yield name, *getattr(datasets, f"load_{name}")(return_X_y=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| Data | Accuracy | With C=1 | Log-loss | With C=1 |\n|---|---|---|---|---|")
    for name, X, y in sets():
        held = np.random.default_rng(0).random(len(y)) < 0.25
        # LogisticRegression()'s objective, solved to its optimum.
        models = [tw.Classifier(alpha=alpha).fit(X[~held], y[~held]) for alpha in ("auto", 1 / (~held).sum())]
        scores = [model.score(X[held], y[held]) for model in models]
        scores += [log_loss(y[held], model.predict_proba(X[held])) for model in models]
        print(f"| {name} |", " | ".join(f"{score:.3f}" for score in scores), "|", flush=True)
