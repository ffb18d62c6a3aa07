import pytest
from hypothesis import given
from hypothesis import strategies as st

from proctor.model.result import Spend
from proctor.render import figures


@pytest.mark.parametrize(
    ("write", "value", "text"),
    [
        (figures.percent, 1, "100%"),
        (figures.percent, 0.99999, "99.9%"),
        (figures.percent, 0.00001, "0.1%"),
        (figures.percent, 0.25, "25%"),
        (figures.score, 0.999, "0.99"),
        (figures.dollars, 0, "$0"),
        (figures.dollars, 0.5, "$0.50"),
        (figures.dollars, 0.99999, "$1.00"),
        (figures.dollars, 0.0000123456, "$0.0000123"),
        (figures.dollars, 1234.5, "$1,234.50"),
        (figures.duration, 0.034, "0.034 ms"),
        (figures.duration, 999.9, "1.00 s"),
        (figures.cost, Spend(), "$0"),
        (figures.cost, Spend(unpriced_calls=1), "unknown"),
        (figures.cost, Spend(cost_usd=0.2, unpriced_calls=1), "at least $0.20"),
        (figures.cost, Spend(cost_usd=0.2, estimated_calls=1), "$0.20 (estimate)"),
        (figures.tokens, Spend(uncounted_calls=1), "unknown"),
        (figures.tokens, Spend(1200, uncounted_calls=1), "at least 1,200"),
        (figures.one_line, "a\x1b[0m\nb\t北京", "a\\x1b[0m\\nb\\t北京"),
    ],
)
def test_wording(write, value, text):
    assert write(value) == text


@given(st.floats(1e-9, 1e9))
def test_dollars_keep_three_significant_digits(amount):
    assert float(figures.dollars(amount)[1:].replace(",", "")) == pytest.approx(amount, rel=0.0051)
