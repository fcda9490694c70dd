"""Functions with a solver inside them, and others that only look rough."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import thalweg as tw

RATES, TIMES = np.array([1.1, 0.4, 0.4, 0.1]), np.linspace(0, 15, 40)


def populations(rates):
    def growth(_, z):
        return [rates[0] * z[0] - rates[1] * z[0] * z[1], rates[3] * z[0] * z[1] - rates[2] * z[1]]

    return solve_ivp(growth, (0, 15), [10, 5], t_eval=TIMES).y


@pytest.mark.parametrize("seed", [1, 2, 7])
def test_a_loss_through_a_solver_ends_near_the_truth_and_blames_the_solver(seed):
    random = np.random.default_rng(seed)
    observed = populations(RATES) + random.normal(0, 0.3, (2, 40))
    start = RATES * (1 + random.uniform(0.1, 0.2, 4) * random.choice([-1, 1], 4))

    def loss(rates):
        assert rates.min() > 0
        return np.sum((populations(rates) - observed) ** 2)

    run = tw.minimize(loss, start, max_evaluations=1500)
    assert run.verdict == "stalled" and "rtol" in run.message, run.message
    assert run.x == pytest.approx(RATES, rel=0.15) and run.fun < 1.25 * loss(RATES)


def test_one_step_beside_a_minimum_is_no_noise():
    run = tw.minimize(lambda x: (x[0] - 2) ** 2 + (x[1] - 3) ** 2 + 0.01 * (x[0] > 2.01), [-3, 1])
    assert run.success and run.x == pytest.approx([2, 3]), run.message


def test_the_side_lobes_of_a_frequency_are_no_noise():
    t = np.linspace(0, 1000, 3000)
    run = tw.minimize(lambda p: np.sum((p[0] * np.sin(p[1] * t) - 2 * np.sin(1.3 * t)) ** 2), [3, 1.3003])
    assert run.success and run.x == pytest.approx([2, 1.3]), run.message
