"""Input past a limit is refused before the memory is taken."""

import tracemalloc

import numpy as np
import pytest

import betahat as bh

ROWS = np.arange(300.0)
DATA = {"y": ROWS, **{f"x{i}": ROWS + i for i in range(99)}}
SUM = "+".join(f"x{i}" for i in range(12))
TALL = {"y": np.zeros(400_000), "a": np.arange(400_000) % 59, "b": np.arange(400_000) % 61}


def refused(message, verb, *arguments, **options):
    tracemalloc.start()
    try:
        with pytest.raises(bh.InputError, match=message):
            verb(*arguments, **options)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("verb", ["fit", "lm", "mle"])
@pytest.mark.parametrize(
    ("right", "message"),
    [("x1 + " * 4000 + "x1", "limit is 20,000"), ("exp(" * 101 + "x1" + ")" * 101, "100 deep")],
    ids=["long", "deep"],
)
def test_the_size_of_a_formula(verb, right, message):
    refused(message, getattr(bh, verb), f"y ~ {right}", DATA)


@pytest.mark.parametrize(
    ("right", "message"),
    [
        (f"({SUM} + x12)^13", "more than 5,000 terms"),
        (f"({SUM})^4:({SUM})^4", "250,000 pairs"),
        ("factor(x1):factor(x2):factor(x3)", "27,000,000 columns"),
        ("ordered(x1)", "300 ordered levels"),
        ("poly(x1, 101)", "from 1 to 100"),
        ("ns(x1, 101)", "from 1 to 100"),
        ("interaction(x1, x2, x3)", "1,000,000 combinations"),
        ("I(x1 %in% 1:1e9)", "10,000 numbers"),
        ("I(x1 %in% c(1:9999, 1:9999))", "10,000 values"),
        ("I(factor(x1) == c())", "from 1 to"),
        ("round(x1, 0/0)", "digits must be"),
    ],
)
def test_the_size_of_a_model(right, message):
    refused(message, bh.lm, f"y ~ {right}", DATA)


def test_the_cells_of_a_design_matrix():
    refused("1,073,741,824 cells", bh.glm, "y ~ ordered(a)*ordered(b)", TALL, family="poisson")


def test_the_number_of_draws():
    refused("2,000,000,000 numbers", bh.sample, "-x^2/2", {"x": 0.0}, draws=10**10)


def test_a_graph_past_its_limit_runs_in_python():
    def line(x, a):
        return sum(a * np.sin(a * 0 + k) ** 0 for k in range(1000)) * x / 1000

    fit = bh.fit(line, ROWS[:5], [0.1, 1.9, 4.1, 5.9, 8.0], start=[1], search=False)
    assert fit.backend == "python"
    assert "more than 2,000 operations" in fit.summary()
    assert fit.params["a"] == pytest.approx(59.8 / 30)
