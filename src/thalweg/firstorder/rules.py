"""The update rules.

A rule's `step` is written once. NumPy runs it on whole vectors, and `kernels/` compiles it for one
coordinate at a time, so it uses only arithmetic that means the same for both.

In the formulas θ is the parameters, g the gradient, η the learning rate, v `velocity` and s `squares`.
While s is 0, so is g. The code then adds `(squares == 0)` to divide by 1, which makes no move and needs
neither a branch nor an ε.
"""

from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np

from thalweg.errors import InputError, is_number, require, unknown

Values = Any  # a float in a kernel, an array elsewhere
Step = tuple[Values, Values, Values]


def bias_correction(beta: float, t: int) -> float:
    """1 / (1 − βᵗ⁺¹), which makes up for a running mean's start at zero. Kernels have a faster form."""
    return 1 / (1 - beta ** (t + 1.0))


@dataclass(frozen=True)
class Rule:
    """Subclass this and write `step` to make a rule of your own."""

    adaptive: ClassVar[bool] = False
    """Whether the rule divides by the gradient's size, so that its rate is a distance."""
    has_velocity: ClassVar[bool] = False
    """Whether `step` changes `velocity`. Kernels store only what a built-in rule changes."""
    allows_lazy_updates: ClassVar[bool] = False
    """Whether a step with no gradient is a fixed linear map, so that many can be caught up at once."""

    def step(self, gradient: Values, velocity: Values, squares: Values, rate: float, t: int) -> Step:
        """Return the move to add to the parameters, and the new `velocity` and `squares`.

        Those two are the rule's state, and start at zero. `gradient` is that of the step's batch, `rate` is
        the learning rate after its schedule, and `t` counts the steps from 0.
        """
        raise NotImplementedError

    def lookahead(self) -> float:
        """The gradient is taken at the parameters plus this multiple of the velocity."""
        return 0.0

    def gain(self, squares: Values, rate: float, t: int) -> Values:
        """The effective step size: how far a steady gradient of 1 moves a parameter in one step.

        It sizes L1's proximal step. `squares`, `rate` and `t` are as in `step`.
        """
        return rate

    def stability(self) -> float:
        """On a quadratic of largest curvature L, the rule is stable while η·L stays below this."""
        return 2.0

    def __post_init__(self) -> None:
        if type(self) in RULES.values():
            for name, value in vars(self).items():
                require(is_number(value) and 0 <= value < 1, name, "at least 0 and below 1", value)


@dataclass(frozen=True)
class Plain(Rule):
    """Gradient descent (Cauchy, 1847) or, on batches, SGD (Robbins and Monro, 1951).

    θ ← θ − η·g
    """

    allows_lazy_updates = True

    def step(self, gradient: Values, velocity: Values, squares: Values, rate: float, t: int) -> Step:
        return -rate * gradient, velocity, squares


@dataclass(frozen=True)
class AdaGrad(Rule):
    """AdaGrad, in its diagonal form (Duchi, Hazan and Singer, 2011).

    s ← s + g²
    θ ← θ − η·g / √s
    """

    adaptive = True
    allows_lazy_updates = True

    def step(self, gradient: Values, velocity: Values, squares: Values, rate: float, t: int) -> Step:
        squares = squares + gradient * gradient
        return -rate * gradient / np.sqrt(squares + (squares == 0)), velocity, squares

    def gain(self, squares: Values, rate: float, t: int) -> Values:
        return rate * (squares > 0) / np.sqrt(squares + (squares == 0))


@dataclass(frozen=True)
class Momentum(Rule):
    """The heavy-ball method (Polyak, 1964). `gamma` is the share of the velocity that a step keeps.

    v ← γ·v − η·g
    θ ← θ + v

    It is stable while η·L < 2·(1 + γ).
    """

    gamma: float = 0.9
    has_velocity = True
    allows_lazy_updates = True

    def step(self, gradient: Values, velocity: Values, squares: Values, rate: float, t: int) -> Step:
        velocity = self.gamma * velocity - rate * gradient
        return velocity, velocity, squares

    def gain(self, squares: Values, rate: float, t: int) -> Values:
        return rate / (1 - self.gamma)

    def stability(self) -> float:
        return 2 * (1 + self.gamma)


@dataclass(frozen=True)
class Nesterov(Momentum):
    """Nesterov's accelerated gradient (1983), in the form of Sutskever and others (2013).

    `gamma` is the share of the velocity that a step keeps.

    v ← γ·v − η·∇f(θ + γ·v)
    θ ← θ + v

    It is stable while η·L < 2·(1 + γ) / (1 + 2·γ).
    """

    def lookahead(self) -> float:
        return self.gamma

    def stability(self) -> float:
        return 2 * (1 + self.gamma) / (1 + 2 * self.gamma)


@dataclass(frozen=True)
class RMSProp(Rule):
    """RMSProp (Tieleman and Hinton, 2012).

    `rho` is the decay of the mean square, and `epsilon` keeps the divisor away from 0.

    s ← ρ·s + (1 − ρ)·g²
    θ ← θ − η·g / (√s + ε)
    """

    rho: float = 0.9
    epsilon: float = 1e-8
    adaptive = True
    allows_lazy_updates = True

    def step(self, gradient: Values, velocity: Values, squares: Values, rate: float, t: int) -> Step:
        squares = self.rho * squares + (1 - self.rho) * gradient * gradient
        return -rate * gradient / (np.sqrt(squares + (squares == 0)) + self.epsilon), velocity, squares

    def gain(self, squares: Values, rate: float, t: int) -> Values:
        return rate * (squares > 0) / (np.sqrt(squares + (squares == 0)) + self.epsilon)


@dataclass(frozen=True)
class Adam(Rule):
    """Adam (Kingma and Ba, 2015, algorithm 1).

    `beta1` and `beta2` are the decays of the two moments, and `epsilon` keeps the divisor away from 0.

    v ← β₁·v + (1 − β₁)·g
    s ← β₂·s + (1 − β₂)·g²
    θ ← θ − η·v̂ / (√ŝ + ε),  with the bias corrections v̂ = v / (1 − β₁ᵗ⁺¹) and ŝ = s / (1 − β₂ᵗ⁺¹)
    """

    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    adaptive = True
    has_velocity = True

    def step(self, gradient: Values, velocity: Values, squares: Values, rate: float, t: int) -> Step:
        velocity = self.beta1 * velocity + (1 - self.beta1) * gradient
        squares = self.beta2 * squares + (1 - self.beta2) * gradient * gradient
        corrected_squares = squares * bias_correction(self.beta2, t)
        denominator = np.sqrt(corrected_squares + (squares == 0)) + self.epsilon
        corrected_rate = rate * bias_correction(self.beta1, t)
        return -corrected_rate * velocity / denominator, velocity, squares

    def gain(self, squares: Values, rate: float, t: int) -> Values:
        corrected_squares = squares * bias_correction(self.beta2, t)
        denominator = np.sqrt(corrected_squares + (squares == 0)) + self.epsilon
        return rate * (squares > 0) / denominator


RULES: dict[str, type[Rule]] = {
    "gd": Plain,
    "sgd": Plain,
    "adagrad": AdaGrad,
    "momentum": Momentum,
    "nesterov": Nesterov,
    "rmsprop": RMSProp,
    "adam": Adam,
}


def parse_rule(text: str) -> Rule:
    """The rule for a name such as `adam` or `momentum:gamma=0.5`."""
    name, _, options = text.partition(":")
    if name not in RULES:
        raise unknown("method", name, ["auto", *RULES])
    allowed = [field.name for field in fields(RULES[name])]
    values = {}
    for option in filter(None, options.replace(":", ",").split(",")):
        key, _, value = (part.strip() for part in option.partition("="))
        if not allowed:
            raise InputError(f"the method {name!r} has no options, but got {option!r}")
        if key not in allowed:
            raise unknown(f"option of {name}", key, allowed)
        try:
            values[key] = float(value)
        except ValueError:
            raise InputError(f"{key} of {name} must be a number, not {value!r}") from None
    return RULES[name](**values)
