"""Numbers as they are shown."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from thalweg.core.text import counted, to_its_error


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (4_999_999_996.75, 3.5, "4999999996.75"),
        (0.48647, 0.0177, "0.4865"),
        (-1e-9, 0.5, "0.000"),
        (2.9781e-7, 1.8e-8, "2.978e-07"),
        (123456789.0, 2e6, "1.2346e+08"),
        (3.0000000000000004, 1e-17, "3.00000000000000"),
        (1.2, 0, "1.2"),
        (1 / 3, math.inf, "0.3333333"),
    ],
)
def test_digits_go_down_to_the_error(value, error, text):
    assert to_its_error(value, error) == text


@settings(derandomize=True, max_examples=200)
@given(st.floats(-1e300, 1e300), st.floats(1e-300, 1e300))
def test_rounding_hides_nothing_that_matters(value, error):
    assert abs(float(to_its_error(value, error)) - value) <= max(error / 100, 1e-14 * abs(value))


def test_only_one_of_a_thing_is_singular():
    assert [counted(count, "row") for count in (0, 1, 2400)] == ["0 rows", "1 row", "2,400 rows"]
