"""What to fit: the loss, the penalty and the descent, checked once for every interface."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from thalweg.core.wording import SettingError
from thalweg.core.wording.models import L1NeedsAlpha
from thalweg.core.wording.scores import SCALED
from thalweg.errors import is_number, require, unknown
from thalweg.firstorder.rules import RULES, Rule
from thalweg.firstorder.settings import Settings
from thalweg.kernels.losses import LOSSES

COV_TYPES = ("nonrobust", "HC1", "cluster", "none")


@dataclass(frozen=True)
class Options:
    """The settings of a fit, with the names and meanings that `Regressor` and `Classifier` give them."""

    loss: str = "squared"
    alpha: float | str = "auto"
    l1_ratio: float = 0.0
    fit_intercept: bool = True
    scale: bool = True
    quantile: float = 0.5
    power: float = 1.5
    delta: float | str = "auto"
    descent: Settings = field(default_factory=Settings)
    formula: str | None = None
    default_ridge: bool | None = None
    """Whether `alpha="auto"` is a ridge. None leaves it to the loss: it is one for classes."""
    word_columns: int = 0
    """How many of the last columns are the words of a formula's `text()`."""
    cov_type: str | None = None
    """One of `COV_TYPES`. None leaves it to the interface, which gives errors where they come cheaply."""
    class_weight: str | Mapping[Any, float] | None = None
    """`balanced`, or a factor on the weights of each class that is named."""

    @property
    def scaled_alpha(self) -> float | None:
        """The number in an alpha such as "scaled:0.01", which gives back what "cv" chose."""
        if not (isinstance(self.alpha, str) and self.alpha.startswith(SCALED)):
            return None
        try:
            alpha = float(self.alpha.removeprefix(SCALED))
        except ValueError:
            return None
        return alpha if 0 < alpha < math.inf else None

    @cached_property
    def as_json(self) -> Mapping[str, Any]:
        """The options as JSON values. Those that are code, such as a callback, are left out."""
        settings = vars(self) | vars(self.descent)
        del settings["descent"], settings["trace"], settings["default_ridge"], settings["word_columns"]
        settings.pop("rule", None)
        if isinstance(settings["method"], Rule):
            settings["method"] = _rule_as_text(settings["method"])
        named = self.class_weight if isinstance(self.class_weight, Mapping) else {}
        class_weight = {str(label): float(factor) for label, factor in named.items()}
        return ({"class_weight": class_weight} if class_weight else {}) | {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in settings.items()
            if isinstance(value, (str, int, float, np.generic))
        }

    def __post_init__(self) -> None:
        if not isinstance(self.loss, str) or self.loss not in LOSSES:
            raise unknown("loss", self.loss, LOSSES)
        if self.cov_type is not None and self.cov_type not in COV_TYPES:
            raise unknown("cov_type", self.cov_type, COV_TYPES)
        alpha: Any = self.alpha
        delta: Any = self.delta
        for name, holds, expected in (
            (
                "alpha",
                alpha >= 0 if is_number(alpha) else str(alpha) in ("auto", "cv") or bool(self.scaled_alpha),
                "'auto', 'cv' or at least 0; or what 'cv' chose, such as 'scaled:0.01'",
            ),
            (
                "class_weight",
                all(is_number(each) and each >= 0 for each in self.class_weight.values())
                if isinstance(self.class_weight, Mapping)
                else str(self.class_weight) in ("None", "balanced"),
                "'balanced', or a weight from 0 up for each class that it names",
            ),
            ("formula", isinstance(self.formula, str | None), "text such as 'y ~ a + b'"),
            ("l1_ratio", is_number(self.l1_ratio) and 0 <= self.l1_ratio <= 1, "from 0 to 1"),
            ("fit_intercept", isinstance(self.fit_intercept, bool | np.bool_), "True or False"),
            ("scale", isinstance(self.scale, bool | np.bool_), "True or False"),
            ("quantile", is_number(self.quantile) and 0 < self.quantile < 1, "between 0 and 1"),
            ("power", is_number(self.power) and 1 <= self.power <= 2, "from 1 to 2"),
            ("delta", delta > 0 if is_number(delta) else str(delta) == "auto", "'auto' or above 0"),
        ):
            require(holds, name, expected, getattr(self, name))
        if self.l1_ratio > 0 and self.alpha == "auto":
            raise SettingError(L1NeedsAlpha(self.l1_ratio))


def _rule_as_text(rule: Rule) -> str | None:
    """A rule as `parse_rule` reads it, or None for one of the user's own."""
    name = {kind: name for name, kind in RULES.items()}.get(type(rule))
    options = ",".join(f"{key}={float(value)!r}" for key, value in vars(rule).items()) if name else ""
    return f"{name}:{options}" if options else name


def options_of(names: tuple[str, ...], values: tuple[Any, ...]) -> Options:
    """From settings by name, the descent's among them. Plain values are checked only the first time."""
    plain = _PLAIN_TYPES.issuperset(map(type, values))
    return _remembered_options(names, *values) if plain else _options(names, *values)


def _options(names: tuple[str, ...], *values: Any) -> Options:
    settings = dict(zip(names, values, strict=True))
    descent = Settings(**{each.name: settings.pop(each.name) for each in fields(Settings)})
    return Options(**settings, descent=descent)


_PLAIN_TYPES = {str, int, float, np.float64, bool, type(None)}
_remembered_options = lru_cache(typed=True)(_options)
