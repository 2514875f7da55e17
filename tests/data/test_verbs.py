"""Each verb reads each kind of file, and refuses dates."""

import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import betahat as bh
from betahat.cli.main import main

X, Y = np.arange(1.0, 7), np.array([2.1, 3.9, 6.2, 7.8, 10.1, 12.0])
FRAME = pd.DataFrame({"Time (s)": X, "Out Put": Y, "My Weight": 1.0})
DAYS = pd.date_range("2024-01-01", periods=6)
COMMANDS = {
    "fit": "{y} ~ a*{x}",
    "lm": "{y} ~ 0 + {x}",
    "glm": "{y} ~ 0 + {x}",
    "mle": "{y} ~ normal(a*{x}, 1)",
}


@pytest.mark.parametrize("kind", ["xlsx", "parquet", "piped", "no header"])
@pytest.mark.parametrize("command", COMMANDS)
def test_commands(tmp_path, monkeypatch, capsys, command, kind):
    path, (x, y, weights) = tmp_path / "a.xlsx", ("`time (s)`", "`out put`", "my weight")
    if kind == "xlsx":
        FRAME.to_excel(path, engine="xlsxwriter", startrow=2)
    elif kind == "parquet":
        pl.DataFrame(FRAME.to_dict("list")).write_parquet(path)
    elif kind == "piped":
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(FRAME.to_csv().encode())))
        path = "-"
    else:
        np.savetxt(path, FRAME)
        x, y, weights = "V1", "V2", "V3"
    formula = COMMANDS[command].format(x=x, y=y)
    assert main([command, formula, str(path), "--weights", weights, "--json"]) == 0
    (slope,) = json.loads(capsys.readouterr().out)["params"].values()
    assert slope == pytest.approx(X @ Y / (X @ X))


def test_groups_from_standard_input(monkeypatch, capsys):
    text = FRAME.assign(**{"Run Name": ["p", "q"] * 3}).to_csv()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    assert main(["fit", "`out put` ~ a*`time (s)`", "-", "--by", "run name", "--json"]) == 0
    slopes = [X[i::2] @ Y[i::2] / (X[i::2] @ X[i::2]) for i in (0, 1)]
    assert json.loads(capsys.readouterr().out)["params"]["a"] == pytest.approx(slopes)


@pytest.mark.parametrize(
    "x",
    [
        DAYS.to_numpy(),
        pd.Series(DAYS.tz_localize("UTC")),
        list(DAYS.date),
        pl.Series(list(DAYS.date)),
        pl.Series((DAYS - DAYS[0]).to_numpy()),
    ],
    ids=["numpy", "pandas", "list", "polars", "durations"],
)
def test_a_function_that_takes_dates_for_numbers(x):
    with pytest.raises(bh.InputError, match="Convert dates and times"):
        bh.fit(lambda x, a, b: a * x + b, x, Y, start=[1, 1])


def test_a_function_may_convert_dates_itself():
    def line(x, a):
        return a * ((x - np.datetime64("2023-12-31")) / np.timedelta64(1, "D"))

    assert bh.fit(line, DAYS.to_numpy(), Y).params["a"] == pytest.approx(X @ Y / (X @ X))
