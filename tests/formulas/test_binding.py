import re

import pytest

from betahat.core.errors import InputError
from betahat.formulas.binding import bind


def test_names_that_are_not_columns_are_parameters():
    binding = bind(("y", "a", "k", "t", "c", "y"), ("t", "y", "note"), ("k",))
    assert binding == ({"y": "y", "t": "t"}, ("a", "k", "c"))


def test_case_is_ignored_for_longer_names_only():
    binding = bind(("v", "V", "conc", "K"), ("v", "Conc", "k"), ())
    assert binding == ({"v": "v", "conc": "Conc"}, ("V", "K"))


def test_an_exact_match_wins():
    assert bind(("y", "Time"), ("y", "time", "Time"), ()).columns["Time"] == "Time"


def test_letters_that_look_alike_match():
    assert bind(("\u00b5", "e\u0301"), ("\u03bc", "\u00e9"), ()).parameters == ()


@pytest.mark.parametrize("name", ["tme", "Time"])
def test_a_declared_name_is_a_parameter_however_it_is_spelled(name):
    assert bind(("y", name), ("y", "time"), (name,)).parameters == (name,)


@pytest.mark.parametrize(
    ("names", "columns", "declared", "message"),
    [
        ("y a t", "y t", "t", "'t' is given as a parameter, but it is also a column"),
        ("y Km t", "y t", "km", "Did you mean 'Km'?"),
        ("y a t", "y t", "q", "'q' is given as a parameter, but it is not one of"),
        ("y time", "y Time TIME", "", "any of the columns 'Time' and 'TIME'"),
        ("rate Rate x", "rate x", "", "spells the column 'rate' in more than one way"),
        ("y a s", "y S", "", "unused column 'S'"),
        ("y a t", "y t_s", "", "unused column 't_s'"),
    ],
)
def test_refusals(names, columns, declared, message):
    with pytest.raises(InputError, match=re.escape(message)):
        bind(*(tuple(words.split()) for words in (names, columns, declared)))


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("tme", "time"),
        ("itme", "time"),
        ("tiem", "Time"),
        ("times", "time"),
        ("tine", "time"),
        ("aeg", "age"),
        ("temprature", "temperature"),
        ("concentartoin", "concentration"),
        ("conc", "concentration"),
        ("Solar_R", "Solar.R"),
        ("x_1", "x1"),
        ("bodymass", "body mass"),
        ("time", "Time (s)"),
        ("time", "time_ms"),
        ("flux", "flux [m2]"),
        ("t", "t / s"),
        ("t", "T"),
    ],
)
def test_a_near_miss_is_refused_only_if_the_column_is_unused(name, column):
    with pytest.raises(InputError, match=re.escape(f"unused column {column!r}")):
        bind(("y", "u", name), ("y", "u", column), ())
    assert bind(("y", column, name), ("y", column), ()).parameters == (name,)


def test_ordinary_parameters_are_not_near_misses():
    parameters = """a b c k A K V b1 b2 x0 x3 y0 t0 t1 tau tau1 Km Kd Vmax Emax ymax mu sd sigma
        rate base decay top amp height slope ec50 time0 dose50 b_age kdose xmid kon koff shape"""
    columns = """x y t v k_obs x1 x2 id tag time date race case delay stop temp weight Tmax Cmax
        dose age share sigma_y y_err run well plate conc day ph"""
    names = tuple(parameters.split())
    assert bind(("y", "x", *names), tuple(columns.split()), ()).parameters == names
