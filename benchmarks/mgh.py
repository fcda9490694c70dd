"""Test problems of Moré, Garbow and Hillstrom (ACM TOMS 7, 1981): residuals, a start, and the minima.

The residuals take complex numbers too, which gives exact gradients by a complex step.
"""

import numpy as np
from numpy import arange, array, cos, exp, ones, sin, sqrt

PROBLEMS = {}


def problem(start, *minima):
    def register(residuals):
        PROBLEMS[residuals.__name__] = (residuals, array(start, dtype=float), minima)

    return register


def numbers(text, unit=1.0):
    return unit * array(text.split(), dtype=float)


def _rosenbrock(x):
    return np.r_[10 * (x[1::2] - x[::2] ** 2), 1 - x[::2]]


def _powell(x):
    a, b, c, d = x.reshape(-1, 4).T
    return np.r_[a + 10 * b, sqrt(5) * (c - d), (b - 2 * c) ** 2, sqrt(10) * (a - d) ** 2]


@problem([-1.2, 1], 0)
def rosenbrock(x):
    return _rosenbrock(x)


@problem([0.5, -2], 0, 48.9842)
def freudenstein_roth(x):
    return array([-13 + x[0] + ((5 - x[1]) * x[1] - 2) * x[1], -29 + x[0] + ((x[1] + 1) * x[1] - 14) * x[1]])


@problem([0, 1], 0)
def powell_badly_scaled(x):
    return array([1e4 * x[0] * x[1] - 1, exp(-x[0]) + exp(-x[1]) - 1.0001])


@problem([1, 1], 0)
def brown_badly_scaled(x):
    return array([x[0] - 1e6, x[1] - 2e-6, x[0] * x[1] - 2])


@problem([1, 1], 0)
def beale(x):
    return array([1.5, 2.25, 2.625]) - x[0] * (1 - x[1] ** arange(1, 4))


@problem([0.3, 0.4], 124.362)
def jennrich_sampson(x):
    i = arange(1, 11)
    return 2 + 2 * i - exp(i * x[0]) - exp(i * x[1])


@problem([-1, 0, 0], 0)
def helical_valley(x):
    turn = np.arctan(x[1] / x[0]) / (2 * np.pi) + 0.5 * (x[0].real < 0)
    return array([10 * (x[2] - 10 * turn), 10 * (sqrt(x[0] ** 2 + x[1] ** 2) - 1), x[2]])


@problem([1, 1, 1], 8.21487e-3)
def bard(x):
    u = arange(1, 16)
    y = numbers("14 18 22 25 29 32 35 39 37 58 73 96 134 210 439", 0.01)
    return y - x[0] - u / ((16 - u) * x[1] + np.minimum(u, 16 - u) * x[2])


@problem([0.4, 1, 0], 1.12793e-8)
def gaussian(x):
    y = numbers("9 44 175 540 1295 2420 3521 3989 3521 2420 1295 540 175 44 9", 1e-4)
    return x[0] * exp(-x[1] * ((8 - arange(1, 16)) / 2 - x[2]) ** 2 / 2) - y


@problem([0.02, 4000, 250], 87.9458)
def meyer(x):
    y = numbers("34780 28610 23650 19630 16370 13720 11540 9744 8261 7030 6005 5147 4427 3820 3307 2872")
    return x[0] * exp(x[1] / (45 + 5 * arange(1, 17) + x[2])) - y


@problem([5, 2.5, 0.15], 0)
def gulf(x):
    t = arange(1, 100) / 100
    gap = 25 + (-50 * np.log(t)) ** (2 / 3) - x[1]
    return exp(-((gap * np.sign(gap.real)) ** x[2]) / x[0]) - t


@problem([0, 10, 20], 0)
def box_3d(x):
    t = arange(1, 11) / 10
    return exp(-t * x[0]) - exp(-t * x[1]) - x[2] * (exp(-t) - exp(-10 * t))


@problem([3, -1, 0, 1], 0)
def powell_singular(x):
    return _powell(x)


@problem([-3, -1, -3, -1], 0)
def wood(x):
    a, b, c, d = x
    return array(
        [10 * (b - a * a), 1 - a, sqrt(90) * (d - c * c), 1 - c, sqrt(10) * (b + d - 2), (b - d) / sqrt(10)]
    )


@problem([0.25, 0.39, 0.415, 0.39], 3.07505e-4)
def kowalik_osborne(x):
    y = numbers("1957 1947 1735 1600 844 627 456 342 323 235 246", 1e-4)
    u = numbers("4 2 1 0.5 0.25 0.167 0.125 0.1 0.0833 0.0714 0.0625")
    return y - x[0] * (u * u + u * x[1]) / (u * u + u * x[2] + x[3])


@problem([25, 5, -5, -1], 85822.2)
def brown_dennis(x):
    t = arange(1, 21) / 5
    return (x[0] + t * x[1] - exp(t)) ** 2 + (x[2] + x[3] * sin(t) - cos(t)) ** 2


@problem([0.5, 1.5, -1, 0.01, 0.02], 5.46489e-5)
def osborne_1(x):
    y = numbers(
        "844 908 932 936 925 908 881 850 818 784 751 718 685 658 628 603 580 558 538 522 506 490 478 467 457 "
        "448 438 431 424 420 414 411 406",
        1e-3,
    )
    t = 10 * arange(33)
    return y - x[0] - x[1] * exp(-t * x[3]) - x[2] * exp(-t * x[4])


@problem([1, 2, 1, 1, 1, 1], 0, 5.65565e-3)
def biggs_exp6(x):
    t = arange(1, 14) / 10
    y = exp(-t) - 5 * exp(-10 * t) + 3 * exp(-4 * t)
    return x[2] * exp(-t * x[0]) - x[3] * exp(-t * x[1]) + x[5] * exp(-t * x[4]) - y


@problem([1.3, 0.65, 0.65, 0.7, 0.6, 3, 5, 7, 2, 4.5, 5.5], 4.01377e-2)
def osborne_2(x):
    y = numbers(
        "1366 1191 1112 1013 991 885 831 847 786 725 746 679 608 655 616 606 602 626 651 724 649 649 694 644 "
        "624 661 612 558 533 495 500 423 395 375 372 391 396 405 428 429 523 562 607 653 672 708 633 668 645 "
        "632 591 559 597 625 739 710 729 720 636 581 428 292 162 98 54",
        1e-3,
    )
    t = arange(65) / 10
    return y - x[0] * exp(-t * x[4]) - exp(-((t[:, None] - x[8:]) ** 2) * x[5:8]) @ x[1:4]


@problem(np.zeros(9), 1.39976e-6)
def watson(x):
    powers = (arange(1, 30) / 29)[:, None] ** arange(9)
    return np.r_[powers[:, :-1] @ (arange(1, 9) * x[1:]) - (powers @ x) ** 2 - 1, x[0], x[1] - x[0] ** 2 - 1]


@problem([-1.2, 1] * 5, 0)
def extended_rosenbrock(x):
    return _rosenbrock(x)


@problem([3, -1, 0, 1] * 3, 0)
def extended_powell(x):
    return _powell(x)


@problem(arange(1, 11), 7.08765e-5)
def penalty_1(x):
    return np.r_[sqrt(1e-5) * (x - 1), x @ x - 0.25]


@problem(ones(10) / 2, 2.93660e-4)
def penalty_2(x):
    i, e = arange(2, 11), exp(x / 10)
    small = np.r_[e[1:] + e[:-1] - exp(i / 10) - exp((i - 1) / 10), e[1:] - exp(-0.1)]
    return np.r_[x[0] - 0.2, sqrt(1e-5) * small, arange(10, 0, -1) @ x**2 - 1]


@problem(1 - arange(1, 11) / 10, 0)
def variably_dimensioned(x):
    total = arange(1, 11) @ (x - 1)
    return np.r_[x - 1, total, total**2]


@problem(ones(10) / 10, 0, 2.79506e-5)
def trigonometric(x):
    return 10 - cos(x).sum() + arange(1, 11) * (1 - cos(x)) - sin(x)


@problem(ones(10) / 2, 0, 1)
def brown_almost_linear(x):
    return np.r_[x[:-1] + x.sum() - 11, x.prod() - 1]


GRID = arange(1, 11) / 11


@problem(GRID * (GRID - 1), 0)
def boundary_value(x):
    return 2 * x - np.r_[0, x[:-1]] - np.r_[x[1:], 0] + (x + GRID + 1) ** 3 / 242


@problem(GRID * (GRID - 1), 0)
def integral_equation(x):
    return x + np.minimum.outer(GRID, GRID) * (1 - np.maximum.outer(GRID, GRID)) @ (x + GRID + 1) ** 3 / 22


@problem(-ones(10), 0)
def broyden_tridiagonal(x):
    return (3 - 2 * x) * x - np.r_[0, x[:-1]] - 2 * np.r_[x[1:], 0] + 1


@problem(-ones(10), 0)
def broyden_banded(x):
    return x * (2 + 5 * x * x) + 1 - (np.tri(10, k=1) - np.tri(10, k=-6) - np.eye(10)) @ (x * (1 + x))


@problem(ones(10), 10)
def linear_full_rank(x):
    return np.r_[x, np.zeros(10)] - x.sum() / 10 - 1


@problem(ones(10), 380 / 82)
def linear_rank_1(x):
    return arange(1, 21) * (arange(1, 11) @ x) - 1


@problem(ones(10), 454 / 74)
def linear_rank_1_with_zeros(x):
    return np.r_[0, arange(1, 19), 0] * (arange(2, 10) @ x[1:-1]) - 1


@problem(arange(1, 9) / 9, 3.51687e-3)
def chebyquad(x):
    integrals = array([0 if degree % 2 else -1 / (degree**2 - 1) for degree in range(1, 9)])
    return np.polynomial.chebyshev.chebvander(2 * x - 1, 8).mean(axis=0)[1:] - integrals


class Counted:
    """A problem in other units. One evaluation is a value, with its gradient where that is exact."""

    def __init__(self, residuals, size, units):
        self.residuals, self.size, self.units, self.values = residuals, size, units, []

    def plain(self, x):
        errors = self.residuals(x / self.units)
        return errors @ errors

    def value(self, x):
        self.values.append(self.plain(x))
        return self.size * self.values[-1]

    def both(self, x):
        rises = np.array([self.plain(x + step).imag for step in 1e-100j * np.diag(self.units)])
        return self.value(x), self.size * rises * 1e100 / self.units


def mgh_cases(scaling):
    random = np.random.default_rng(0)
    for name, (residuals, start, minima) in PROBLEMS.items():
        size = 10.0 ** random.choice([-8, 8]) if scaling in ("f", "both") else 1.0
        units = 10 ** random.uniform(-6, 6, len(start)) if scaling in ("x", "both") else np.ones(len(start))
        yield name, Counted(residuals, size, units), start * units, minima


def is_solved(value, start_value, minima):
    """Within the six published digits of a minimum, or below 1e-10 where that is zero."""
    return any(abs(value - least) <= (1e-5 * least or 1e-10 * min(1, start_value)) for least in minima)
