import math
import random
from fractions import Fraction

import pytest

from proctor.scorers import NumericScorer
from proctor.scorers.number_text import last_number

VALUES = {
    r"\boxed{\frac{1}{2}}": 0.5,
    r"$\dfrac{3}{4}$": 0.75,
    r"\frac12": 0.5,
    r"x = - \frac{1}{4}": -0.25,
    r"\frac{-1}{4}": -0.25,
    r"2\frac{1}{2}": 2.5,
    "2 1/2 cups": 2.5,
    "-2½": -2.5,
    "¾": 0.75,
    "1.5/3": 0.5,
    r"3 \times 10^{8}": 3e8,
    r"\(3.0 \cdot 10^{-3}\,\text{m/s}^2\)": 0.003,
    "3 × 10⁸ m/s": 3e8,
    "6.6x10⁻³⁴": 6.6e-34,
    "3*10**8": 3e8,
    "2^{10}": 1024,
    "-2^2": -4,
    r"-\$5": -5,
    "-**5**": -5,
    "It is –5 °C": -5,
    "pages 3–5": 5,
    r"1{,}234{,}567": 1234567,
    r"\$10,\!000": 10000,
    r"1\,000": 1000,
    r"50\%": 50,
    r"90^\circ": 90,
    r"90^{\circ}": 90,
    "9.8 m/s^2": 9.8,
    r"9.8 \frac{m}{s^2}": 9.8,
    r"12 \text{ cm}^{2}": 12,
    "44 g of CO_2": 44,
    r"2\sqrt{3}": 2 * math.sqrt(3),
    r"\sqrt[3]{8}": 2,
    r"\frac{1+\sqrt{5}}{2}": (1 + math.sqrt(5)) / 2,
    r"1 + \sqrt{5}": 1 + math.sqrt(5),
    r"\frac{3\pi}{4}": 3 * math.pi / 4,
    r"\boxed{42}, as step 3 showed": 42,
    "3 x 4": 4,
    "$2.5 million": 2.5e6,
}


def test_numbers_as_models_typeset_them():
    read = {text: float(last_number(text).scaled) for text in VALUES}
    assert read == pytest.approx(VALUES, rel=1e-12, abs=0)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (r"\frac{1}{4}", r"\frac{3}{4}"),
        (r"3 \times 10^{8}", r"5 \times 10^{8}"),
        (r"-\$5", 5),
        (r"\frac{x}{2}", 2),
        (r"\boxed{x}, after step 2", 2),
        (r"\frac{1}{0}", 0),
        ("9^{9^{9^{9}}}", 9),
        ("3 billion", "3 million"),
    ],
)
def test_a_number_that_only_ends_alike_fails(answer, expected):
    assert not NumericScorer()(answer, expected).passed


def test_a_scale_word():
    assert all(NumericScorer()("$3 million", expected).passed for expected in (3, 3_000_000, "3,000 thousand"))


def test_any_fraction_reads_back():
    chance = random.Random(1)
    for _ in range(200):
        top, bottom = chance.randint(-999, 999), chance.randint(1, 999)
        text = chance.choice([r"\frac{%d}{%d}", r"So $\boxed{\dfrac{%d}{%d}}$.", "**%d/%d**"]) % (top, bottom)
        assert NumericScorer()(text, float(Fraction(top, bottom))).passed, text


def test_no_formula_breaks_the_scorer():
    chance = random.Random(2)
    pieces = [*"{}()^-+/ .,0129π√½²e'", r"\frac", r"\boxed{", r"\times", "10^", " million"]
    for _ in range(3000):
        text = "".join(chance.choices(pieces, k=chance.randint(1, 12)))
        assert NumericScorer()(text, 777).passed is False or last_number(text).scaled == 777, text


@pytest.mark.parametrize(
    ("answer", "passes"),
    [
        ("3 or 4", False),
        ("It is $3, or maybe $4.", False),
        ("It is not 4.", False),
        ("It's 5, and isn't 4", False),
        ("It is 4, not 5.", True),
        ("8/2 or 4", True),
        ("400%, or 4", True),
        ("Take 3 apples or pears, and 1 more: 4", True),
    ],
)
def test_a_hedged_or_denied_number_is_not_the_answer(answer, passes):
    assert (NumericScorer()(answer, 4).value == 1) == passes
