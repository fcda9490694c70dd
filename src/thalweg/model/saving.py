"""The model file: one JSON document with a version and a checksum. docs/model-format.md describes it."""

import base64
import json
import zlib
from typing import TYPE_CHECKING, Any

import numpy as np

from thalweg.core.run import Verdict
from thalweg.core.wording.inference import NoErrors, Obstacle
from thalweg.core.writing import FilePath, atomic_write
from thalweg.errors import InputError, is_count
from thalweg.model.inference.result import Inference
from thalweg.model.migration import MIGRATIONS
from thalweg.model.model import Model
from thalweg.model.validation import check_model

if TYPE_CHECKING:
    from thalweg.tables.encode.encoder import Encoder

FORMAT = "thalweg model"
VERSION = 2
MAX_DECIMALS = 100_000  # nobody reads more coefficients than this, and decimals are slow to write
SEEN_BY_COLUMN = ("filled", "nonzero_mean", "nonzero_squares", "low", "high", "at_low", "at_high")
OPENING_BYTES = 64  # a model's first brace comes within these, even after a byte order mark and spaces
PLAIN_FIELDS = ("loss", "message", "method", "settings", "columns", "target", "offset", "exposure", "reading")


def save(model: Model, path: FilePath, like: FilePath | None = None) -> None:
    """Write the model, whole or not at all. It has the permissions of the file `like`, if that exists."""
    if not (np.isfinite(model.coef).all() and np.isfinite(model.intercept).all()):
        raise InputError("the model can't be saved: a coefficient is NaN or infinite")
    body = _compact(_to_json(model))
    head = f'{{"format":"{FORMAT}","version":{VERSION},"crc32":{zlib.crc32(body)},"model":'
    with atomic_write(path, like) as file:
        file.writelines([head.encode(), body, b"}\n"])


def load(path: FilePath) -> Model:
    """The model in a file. One that is damaged, or of a newer format, is refused with the cause."""
    document = _read(path)
    version = document.get("version")
    if is_count(version, VERSION + 1):
        raise InputError(
            f"{path} is a model of format version {version}, newer than the {VERSION} that this thalweg "
            "reads. Upgrade thalweg"
        )
    try:
        if not is_count(version) or document["crc32"] != zlib.crc32(_compact(document["model"])):
            raise ValueError("its checksum or version is wrong")
        body = document["model"]
        for older in range(document["version"], VERSION):
            body = MIGRATIONS[older](body)
        return _from_json(body)
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"the model {path} is damaged: {cause}. Fit and save it again") from None


def _read(path: FilePath) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            # A large table that is given by mistake is refused without reading it.
            start = file.read(OPENING_BYTES)
            document = json.loads(start + file.read()) if b"{" in start else None
    except OSError as error:
        raise InputError(f"can't read the model {path}: {error.strerror}") from None
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{path} is not a thalweg model, or it is damaged or cut short")
    return document


def _compact(body: Any) -> bytes:
    """JSON with no spaces. The checksum is of this form, so indenting a file doesn't damage it."""
    return json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def _to_json(model: Model) -> dict[str, Any]:
    no_errors = {"cause": model.no_errors.obstacle, "remedy": model.no_errors.remedy}
    return {name: getattr(model, name) for name in PLAIN_FIELDS} | {
        "unnamed_offsets": model.unnamed_offsets,
        "verdict": str(model.verdict),
        "objective": float(model.objective) if np.isfinite(model.objective) else None,
        "passes": int(model.passes),
        "shape": float(model.loss_parameter),
        "alpha": float(model.alpha),
        "classes": None if model.classes is None else _labels_to_json(model.classes),
        "intercept": model.intercept.tolist(),
        "coef": _numbers_to_json(model.coef),
        "bases": model.bases,
        **({"shares": True} if model.shares else {}),
        **({} if model.baseline is None else {"baseline": _numbers_to_json(model.baseline)}),
        "spread": None if model.spread is None else _numbers_to_json(model.spread),
        **({"seen": _seen_to_json(model.seen)} if model.is_streamed and model.seen else {}),
        "inference": model.inference and _inference_to_json(model.inference),
        "no_errors": None if model.inference else no_errors,
        **({} if model.response is None else {"response": model.response.to_json()}),
        "encoder": None if model.encoder is None else model.encoder.to_json(),
    }


def _from_json(body: dict[str, Any]) -> Model:
    intercept, coef = np.array(body["intercept"], float), _numbers_from_json(body["coef"])
    model = Model(
        **{name: body[name] for name in PLAIN_FIELDS},
        unnamed_offsets=[role for role in ("offset", "exposure") if role in body.get("unnamed_offsets", ())],
        verdict=Verdict(body["verdict"]),
        objective=float(np.nan if body["objective"] is None else body["objective"]),
        passes=int(body["passes"]),
        loss_parameter=float(body["shape"]),
        alpha=float(body["alpha"]),
        classes=None if body["classes"] is None else _labels_from_json(**body["classes"]),
        intercept=intercept,
        coef=coef.reshape(len(intercept), -1) if isinstance(body["coef"], str) else coef,
        shares=bool(body.get("shares")),
        baseline=_numbers_from_json(body["baseline"]) if "baseline" in body else None,
        bases=[int(base) for base in body.get("bases", ())],
        spread=None if body.get("spread") is None else _numbers_from_json(body["spread"]),
    )
    if "seen" in body:
        model.seen, model.is_streamed = _seen_from_json(body["seen"], model), True
    if inference := body.get("inference"):
        model.inference = _inference_from_json(inference)
    elif why := body.get("no_errors"):
        model.no_errors = NoErrors(Obstacle(why["cause"]), dict(why["remedy"]))
    if body["encoder"] is not None:
        model.encoder = _encoder_from_json(body["encoder"])
    if "response" in body:
        from thalweg.formula.model_parser import expression_from_json

        model.response = expression_from_json(body["response"])
    check_model(model)
    return model


def _encoder_from_json(saved: dict[str, Any]) -> "Encoder":
    if "terms" in saved:
        from thalweg.tables.terms.encoder import FormulaEncoder

        return FormulaEncoder.from_json(saved)
    from thalweg.tables.encode.encoder import Encoder

    return Encoder.from_json(saved)


def _numbers_to_json(array: np.ndarray) -> Any:
    """Lists, with null for NaN; or one Base64 string, if the numbers are many."""
    if array.size > MAX_DECIMALS:
        return _base64(array)
    numbers = array.astype(object)
    numbers[~np.isfinite(array)] = None
    return numbers.tolist()


def _base64(array: np.ndarray) -> str:
    return base64.b64encode(np.asarray(array, "<f8").tobytes()).decode()


def _numbers_from_json(saved: Any) -> np.ndarray:
    if isinstance(saved, str):
        saved = np.frombuffer(base64.b64decode(saved, validate=True), "<f8")
    return np.array(saved, float)


def _seen_to_json(seen: dict[str, Any]) -> dict[str, Any]:
    """The arrays are always Base64: they hold infinities, and nobody reads them."""
    return {name: _base64(each) if isinstance(each, np.ndarray) else each for name, each in seen.items()}


def _seen_from_json(saved: dict[str, Any], model: Model) -> dict[str, Any]:
    sizes = dict.fromkeys(SEEN_BY_COLUMN, model.coef.shape[-1]) | {"target_sums": model.class_count or 1}
    arrays = {name: _numbers_from_json(saved[name]).reshape(size) for name, size in sizes.items()}
    weights, (low, high) = (
        {name: float(saved[name]) for name in ("weight", "least_weight")},
        saved["target_range"],
    )
    if not is_count(saved["rows"]) or not all(0 < each < np.inf for each in weights.values()):
        raise ValueError("the rows that it has seen have no weight")
    others = {
        "rows": saved["rows"],
        "offset": bool(saved["offset"]),
        "target_range": (float(low), float(high)),
    }
    return arrays | weights | others


def _inference_to_json(inference: Inference) -> dict[str, Any]:
    return inference.statistics() | {
        "estimates": _numbers_to_json(inference.estimates),
        "covariance": _numbers_to_json(inference.covariance[np.tril_indices(len(inference.estimates))]),
        "aliased": inference.aliased,
    }


def _inference_from_json(saved: dict[str, Any]) -> Inference:
    estimates, triangle = _numbers_from_json(saved["estimates"]), _numbers_from_json(saved["covariance"])
    if triangle.shape != (len(estimates) * (len(estimates) + 1) // 2,):
        raise ValueError("its covariance doesn't match its estimates")
    covariance, lower = np.empty((len(estimates), len(estimates))), np.tril_indices(len(estimates))
    covariance[lower] = covariance.T[lower] = triangle
    fields: dict[str, Any] = saved | {"estimates": estimates, "covariance": covariance}
    return Inference(**fields)


def _labels_to_json(labels: np.ndarray) -> dict[str, Any]:
    values = (labels.astype(np.int64) if labels.dtype.kind in "Mm" else labels).tolist()
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    for value in values:
        if not isinstance(value, str | int | float):
            raise InputError(f"the class {value!r} can't be saved. Use text, numbers, booleans or dates")
    return {"dtype": "str" if labels.dtype.kind in "UT" else labels.dtype.name, "values": values}


def _labels_from_json(dtype: str, values: list[Any]) -> np.ndarray:
    if dtype != "str" and np.dtype(dtype).kind not in "biufMmO":
        raise ValueError(f"its classes have the unknown type {dtype!r}")
    labels = np.array(values, dtype)
    if _labels_to_json(labels)["values"] != values:  # NumPy would turn 0.5 into 0, or into "0.5"
        raise ValueError(f"its classes are not of the type {dtype!r}")
    return labels
