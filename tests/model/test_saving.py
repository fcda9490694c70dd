import json
import os
import stat
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import thalweg as tw
from thalweg.model import saving

SAMPLE = Path(__file__).parents[1] / "samples" / "model-version-1.json"
X = np.random.default_rng(0).normal(size=(60, 2))
y = X @ [1, 2] + np.cos(np.arange(60))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def through(path, estimator):
    estimator.save(path)
    return tw.load(path)


@pytest.mark.parametrize(
    "estimator",
    [
        tw.Regressor(),
        tw.Regressor("huber", alpha="cv", l1_ratio=0.5),
        tw.Regressor("tweedie", power=np.float64(1.2), fit_intercept=False),
        tw.Regressor(method="momentum:gamma=0.5", max_iter=np.int64(3), tol=0),
    ],
    ids=repr,
)
def test_a_loaded_model_is_the_saved_one(estimator, path):
    loaded = through(path, estimator.fit(X, abs(y)))
    np.testing.assert_array_equal(loaded.predict(X), estimator.predict(X))
    np.testing.assert_array_equal(loaded.run_.x, estimator.run_.x)
    assert loaded.get_params() == estimator.get_params()
    assert (loaded.alpha_, loaded.n_iter_) == (estimator.alpha_, estimator.n_iter_)
    for name in ("verdict", "message", "fun", "method"):
        assert getattr(loaded.run_, name) == getattr(estimator.run_, name)


def test_settings_that_are_code_are_left_out(path):
    estimator = tw.Regressor(method=tw.Adam(beta1=0.5), schedule=lambda t: 1, callback=id, max_iter=1, tol=0)
    loaded = through(path, estimator.fit(X, y))
    assert (loaded.schedule, loaded.callback) == ("auto", None)
    assert loaded.method == "adam:beta1=0.5,beta2=0.999,epsilon=1e-08"


@pytest.mark.parametrize(
    "classes",
    [
        np.array([False, True]),
        np.array([1, 2, 3], np.uint8),
        np.array([2**62, 2**62 + 1]),
        np.array([0.1, 1.0], np.float32),
        np.array(["1", "2", 'a "好"\n\udc80']),
        np.array([1, 2], object),
        np.array(["no", "yes"], object),
        np.array(["2020-01-01", "2021-06-01"], "M8[ns]"),
    ],
    ids=lambda classes: str(classes.dtype),
)
def test_labels_keep_their_type(classes, path):
    estimator = tw.Classifier().fit(X, np.resize(classes, 60))
    loaded = through(path, estimator)
    np.testing.assert_array_equal(loaded.classes_, classes, strict=True)
    np.testing.assert_array_equal(loaded.predict_proba(X), estimator.predict_proba(X))


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(arrays(float, 3, elements=st.floats(allow_nan=False, allow_infinity=False)), st.booleans())
def test_every_float_comes_back_to_the_bit(tmp_path_factory, numbers, many):
    coef = np.resize(numbers, (1, saving.MAX_DECIMALS + 1 if many else 3))
    path = tmp_path_factory.getbasetemp() / "floats.json"
    saving.save(replace(tw.Regressor().fit(X, y)._model, spread=None, coef=coef, intercept=numbers[:1]), path)
    loaded = saving.load(path)
    assert (loaded.coef.tobytes(), loaded.intercept.tobytes()) == (coef.tobytes(), numbers[:1].tobytes())


def test_the_encoding_is_saved(path):
    table = pl.DataFrame(
        {"size": np.where(X[:, 0] > 1, np.nan, X[:, 0]), "city": ["Oslo", "Bodø", None] * 20}
    )
    estimator = tw.Regressor().fit(table, y)
    loaded, new = through(path, estimator), pl.DataFrame({"city": ["Bodø", "Paris"], "size": [None, 2.0]})
    np.testing.assert_array_equal(loaded.predict(new), estimator.predict(new))
    assert loaded.feature_names_in_.tolist() == ["size", "city"]


def test_format_version_1_still_reads():
    model = tw.load(SAMPLE)
    new = pl.DataFrame({"age": [2.0, None], "city": ["Oslo", "Paris"], "member": [True, False]})
    coef = dict(zip(model.coef_names_, model.coef_[0], strict=True))
    assert list(coef.values()) == [1, 2, 3, 4, 5] and model.intercept_ == [-8]
    np.testing.assert_array_equal(model.decision_function(new), [2 * 1 + 2 + 5 - 8, 2 * 1 + 3 - 8])
    assert model.predict(new).tolist() == ["yes", "no"]


def test_a_file_that_an_editor_saved_again_still_reads(path):
    text = json.dumps(json.loads(SAMPLE.read_bytes()), indent=2)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    np.testing.assert_array_equal(tw.load(path).coef_, tw.load(SAMPLE).coef_)


def test_a_cut_or_changed_byte_is_refused(path):
    whole = SAMPLE.read_bytes().strip()
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(tw.InputError, match="damaged"):
                saving.load(path)


@pytest.mark.parametrize(
    "change",
    [
        {"coef": [[1.0]]},
        {"coef": "?"},
        {"intercept": None},
        {"loss": "x"},
        {"classes": None},
        {"encoder": {}},
        {"seen": {"filled": ""}},
    ],
    ids=str,
)
def test_an_inconsistent_file_is_refused_despite_its_checksum(change, path):
    document = json.loads(SAMPLE.read_bytes())
    document["model"] |= change
    document["crc32"] = zlib.crc32(
        json.dumps(document["model"], separators=",:", ensure_ascii=False).encode()
    )
    path.write_text(json.dumps(document))
    with pytest.raises(tw.InputError, match="damaged: (?!its checksum)"):
        tw.load(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"format": "thalweg model", "version": 3}', "version 3, newer.*Upgrade"),
        (b"a,b\n1,2\n", "not a thalweg model"),
        (b"\x80\x04K\x01.", "not a thalweg model"),
        (b'{"a":' * 100_000, "not a thalweg model"),
        (None, "No such file"),
    ],
    ids=["newer", "table", "pickle", "nested", "missing"],
)
def test_other_files_are_refused_by_name(content, message, path):
    if content:
        path.write_bytes(content)
    with pytest.raises(tw.InputError, match=f"model.json.*{message}"):
        tw.load(path)


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")], ids=repr)
def test_a_failed_save_leaves_the_old_file(failure, path, monkeypatch):
    def fail(descriptor):
        raise failure

    path.write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises((KeyboardInterrupt, tw.InputError)):
        tw.load(SAMPLE).save(path)
    assert path.read_text() == "old" and list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs modes and links")
def test_saving_keeps_a_files_mode_and_a_link_to_it(path):
    path.touch(0o600)
    link = path.with_name("latest")
    link.symlink_to(path)
    tw.load(SAMPLE).save(link)
    assert link.is_symlink() and stat.S_IMODE(path.stat().st_mode) == 0o600
    assert tw.load(path).classes_.tolist() == ["no", "yes"]
