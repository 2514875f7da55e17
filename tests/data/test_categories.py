import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

import betahat as bh
from betahat.core.errors import InputError
from betahat.data.table import as_table


def cells(factor):
    return [factor.levels[code] if code >= 0 else None for code in factor.codes]


def from_file(tmp_path, text, wanted=("g",)):
    path = tmp_path / "data.csv"
    path.write_text(text, encoding="utf-8")
    return as_table(path, wanted)


@pytest.mark.parametrize(
    "column",
    [
        ["b", None, "none", "a"],
        ["b", np.nan, "none", "a"],
        np.array(["b", "", "none", "a"]),
        np.array([b"b", b"", b"none", b"a"]),
        pd.Series(["b", None, "none", "a"]),
        pd.Series(["b", pd.NA, "none", "a"], dtype=object),
        pd.Categorical(["b", None, "none", "a"]),
        pl.Series(["b", None, "none", "a"]),
        pl.Series(["b", None, "none", "a"], dtype=pl.Categorical),
    ],
    ids=lambda column: type(column).__name__,
)
def test_text_in_any_container(column):
    factor = as_table({"g": column}, ()).variable("g")
    assert (factor.levels, cells(factor)) == (("a", "b", "none"), ["b", None, "none", "a"])


def test_levels_are_sorted_as_r_sorts_them():
    in_r = ("_x", "<25", ">35", "10", "25-29", "9", "a", "A", "b", "B", "é", "Ez", "f")
    assert as_table({"g": in_r[::-1]}, ()).variable("g").levels == in_r


def test_a_categorical_keeps_its_order():
    order = ["low", "mid", "high"]
    ours = pd.Categorical(["high", "low"], order, ordered=True)
    assert as_table({"g": ours}, ()).variable("g")[1:] == (tuple(order), True)
    enum = pl.Series(["high", "low"], dtype=pl.Enum(order))
    assert as_table({"g": enum}, ()).variable("g")[1:] == (tuple(order), False)


@pytest.mark.parametrize(
    ("column", "levels"),
    [
        ([10, 2, 2], ("2", "10")),
        ([0.1 + 0.2, 0.3, np.nan], ("0.3",)),
        ([-0.0, 1e6], ("0", "1000000")),
    ],
)
def test_numbers_as_levels(column, levels):
    assert as_table({"g": column}, ()).factor("g").levels == levels


def test_a_file_of_text_alone_loses_no_row(tmp_path):
    table = from_file(tmp_path, 'Trial 2\ny,g\nyes,none\nno, "a"\nyes,NA\nno,none\n', ("y", "g"))
    assert cells(table.variable("g")) == ["none", "a", None, "none"]


def test_a_first_row_with_no_number_is_not_taken_for_units(tmp_path):
    assert cells(from_file(tmp_path, "g,x\na,\nb,1\na,2\n").variable("g")) == ["a", "b", "a"]
    assert cells(from_file(tmp_path, "g,x\nname,mg\nb,1\na,2\n").variable("g")) == ["b", "a"]


def test_truth_values_and_accents_in_a_file(tmp_path):
    table = from_file(tmp_path, "g,h,x\nTrue,caf\u00e9,1\nFALSE,cafe\u0301,2\ntrue,tea,3\n")
    assert cells(table.variable("g")) == ["TRUE", "FALSE", "TRUE"]
    assert table.variable("h").levels == ("café", "tea")


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ("1.5 2 <0.1 4", "line 4 of data.csv: '<0.1' is not a number"),
        ('"1,250" "2,500" "7,125"', "ambiguous"),
        ("low high Low low", "line 4 of data.csv: 'low' and 'Low' would be two categories"),
    ],
)
def test_slips_do_not_become_categories_unless_asked(tmp_path, column, message):
    table = from_file(tmp_path, "g,x\n" + "".join(f"{cell},1\n" for cell in column.split()))
    with pytest.raises(InputError, match=re.escape(message) + ".*factor"):
        table.variable("g")
    assert len(table.factor("g").levels) == len(set(column.split()))


def test_numbers_held_as_text():
    assert as_table({"g": ["1", "2", "1"]}, ()).variable("g").levels == ("1", "2")
    with pytest.raises(InputError, match="numbers as text"):
        as_table({"g": ["1.5", "2.25"]}, ()).variable("g")


VERBS_WITH_GROUPS = {
    "by": lambda data: bh.fit_many("y ~ a*x", data, by="g"),
    "indexed": lambda data: bh.fit("y ~ a[g]*x", data),
    "likelihood": lambda data: bh.mle("y ~ normal(a[g], 1)", data),
    "cluster": lambda data: bh.lm("y ~ x", data, cluster="g"),
    "term": lambda data: bh.lm("y ~ g", data),
}


@pytest.mark.parametrize("slip", ["LEFT", "left ", "left."])
@pytest.mark.parametrize("verb", VERBS_WITH_GROUPS)
def test_every_use_of_groups_refuses_two_spellings_of_one(verb, slip):
    data = {"x": [1, 2, 3, 4], "y": [1, 3, 2, 5], "g": ["left", "right", slip, "left"]}
    with pytest.raises(InputError, match=f"row 3: 'left' and '{slip}' would be two categories"):
        VERBS_WITH_GROUPS[verb](data)


def test_groups_that_are_declared_or_short_may_look_alike():
    for column in (pd.Categorical(["left", "LEFT"]), ["Aa", "aa"]):
        assert len(as_table({"g": column}, ()).groups("g").levels) == 2


def test_long_identifiers_stay_apart(tmp_path):
    ids = [10**17 + 1, 10**17, None, 7]
    text = "g,x\n" + "".join(f"{each or 'NA'},1\n" for each in ids)
    columns = ids, pd.array(ids, "Int64"), pd.Series(ids, dtype="Int64"), pl.Series(ids)
    for table in (from_file(tmp_path, text), *(as_table({"g": each}, ()) for each in columns)):
        assert table.groups("g").levels == ("7", str(10**17), str(10**17 + 1))
        assert table.groups("g").codes.tolist() == [2, 1, -1, 0]
    assert as_table({"g": [1e17, 3e16]}, ()).groups("g").levels == ("3e+16", "1e+17")
