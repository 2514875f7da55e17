"""However a file is damaged, it gives a result or an InputError."""

import contextlib

import pytest
from hypothesis import given, settings, strategies as st

from betahat.anpass.reader import parse, read_force_constants
from betahat.core.errors import InputError

JOB = """!INPUT
TITLE
two coordinates
PRINT
 99
INDEPENDENT VARIABLES
 2
DATA POINTS
 3 2
(2F12.8,2F20.12)
 0.0 0.0 0.0 1.0
 0.1 0.0 0.5 1.0
 0.0 0.1 1.5D-1 2.0
UNKNOWNS
 3
FUNCTION
 0 2 0
 0 0 2
STATIONARY POINT
 0.0 0.0 0.0
POINT
 0.1 0.1
END OF DATA
!FIT
!END"""
CONSTANTS = " 2\n 1 1 0 0 8.5\n 3 1 1 0 -1.25"
NUMBERS = ["0", "-1", "1", "2", "5", "0.5", "nan", "1e300", "1e999", "1_0", "1,5", "-0.1-0.2"]
HUGE = ["9" * digits for digits in (9, 12, 19, 30, 5000)]
WORDS = st.sampled_from(["", "\n", *NUMBERS, *HUGE]) | st.text(max_size=2)


@st.composite
def damaged(draw, text):
    """Replace words, and drop, repeat and move runs of lines."""
    lines = text.split("\n")
    for _ in range(draw(st.integers(1, 3))):
        i, j = (draw(st.integers(0, len(lines) - 1)) for _ in range(2))
        words = lines[i].split() or [""]
        if draw(st.booleans()):
            words[j % len(words)] = draw(WORDS)
            lines[i] = " ".join(words)
        else:
            lines[i : i + draw(st.integers(0, 4))] = lines[j : j + draw(st.integers(0, 4))] or [""]
    return "\n".join(lines)


SECOND_JOB = JOB.replace("!END", "!INPUT\nINDEPENDENT VARIABLES\n 2\nPOINT\n 0 0\nEND OF DATA")


@given(damaged(JOB) | damaged(SECOND_JOB))
@settings(max_examples=600)
def test_a_damaged_input_file(text):
    with contextlib.suppress(InputError):
        for job in parse(text, "anpass.in"):
            count, coordinates = job.displacements.shape
            assert len(job.exponents) == coordinates
            assert job.energies is None or len(job.energies) == count
            assert job.probe is None or len(job.probe) == coordinates
            assert job.origin is None or len(job.origin[0]) == coordinates


@given(damaged(CONSTANTS))
@settings(max_examples=200)
def test_damaged_force_constants(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "fort.9903"
    path.write_text(text, encoding="utf-8")
    with contextlib.suppress(InputError):
        indices, values = read_force_constants(path)
        assert indices.shape == (len(values), 4)
        assert indices.min() >= 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SECOND_JOB.replace(" 2\nPOINT\n 0 0", " 1\nPOINT\n 0"), "line 30: there are now 1"),
        (JOB.replace(" 3 2", f" {HUGE[-1]} 2"), "line 9: expected the number of points"),
        (JOB.replace(" 3 2", f" {HUGE[0]} 2"), "line 9: the count is 999999999"),
    ],
    ids=["fewer coordinates", "endless count", "large count"],
)
def test_counts_that_cannot_be_right(text, message):
    with pytest.raises(InputError, match=message):
        parse(text, "anpass.in")
