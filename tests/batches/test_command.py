"""`betahat fit --by`."""

import csv
import json

import numpy as np
import pytest
from batches.curves import quietly

import betahat as bh
from betahat.cli.main import main

FORMULA = "y ~ a*exp(-k*t)"
LABELS = ["007", "=1+1", "@SUM(A1)", "-ctrl", "x;=2", "\N{MICRO SIGN}M, high", "short"]


@pytest.fixture
def data(tmp_path):
    with (tmp_path / "plate.csv").open("w", newline="", encoding="utf-8") as file:
        lines = [
            (label, t, 5 * np.exp(-0.1 * (i + 1) * t))
            for i, label in enumerate(LABELS)
            for t in range(1 if label == "short" else 6 + i)
        ]
        csv.writer(file).writerows([("well", "t", "y"), *lines])
    return str(tmp_path / "plate.csv")


def test_results_are_written_with_labels_as_text(data, tmp_path, capsys):
    out, plot = tmp_path / "results.csv", tmp_path / "worst.png"
    more = ["--derive", "log(2)/k", "--confint", "wald", "--plot", str(plot)]
    assert main(["fit", FORMULA, data, "--by", "well", "--out", str(out), *more]) == 0
    with out.open(encoding="utf-8-sig") as file:
        rows = {row["well"]: row for row in csv.DictReader(file)}
    written = ["007", "'=1+1", "'@SUM(A1)", "'-ctrl", "x;'=2", LABELS[5]]
    np.testing.assert_allclose([float(rows[w]["k"]) for w in written], 0.1 * np.arange(1, 7))
    assert float(rows["007"]["log(2)/k_high"]) == pytest.approx(np.log(2) / 0.1)
    assert (rows["short"]["status"], rows["short"]["k"]) == ("too_few_points", "")
    assert "too_few_points" in capsys.readouterr().out
    assert plot.stat().st_size


def test_json(data, capsys):
    assert main(["fit", FORMULA, data, "--by", "well", "--start", "k=1", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    rates = dict(zip(found["keys"], found["params"]["k"], strict=True))
    assert (rates["=1+1"], rates["short"]) == (pytest.approx(0.2), None)
    assert sum(found["converged"]) == 6


def test_no_answer_at_all(data, capsys):
    assert main(["fit", FORMULA, data, "--by", "well", "--by", "t"]) == 1
    assert "No group could be fitted" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--by", "plate"], "no column 'plate'"),
        (["--by", "well", "--out", "DATA"], "would overwrite the data"),
        (["--by", "well", "--out", "results.xlsx"], "must end in .csv"),
        (["--by", "well", "--components"], "for a single fit"),
        (["--out", "results.csv"], "go with --by"),
    ],
)
def test_bad_input(data, capsys, more, message):
    assert main(["fit", FORMULA, data, *(word.replace("DATA", data) for word in more)]) == 2
    assert message in capsys.readouterr().err


def test_a_file_that_cannot_be_written_is_named_and_nothing_is_left(data, tmp_path):
    batch = quietly(bh.fit_many, FORMULA, data, by="well")
    for path, cause in [(tmp_path / "absent" / "out.csv", "No such file"), (tmp_path, "a folder")]:
        with pytest.raises(bh.InputError, match=f"Cannot write {path}: .*{cause}"):
            batch.to_csv(path)
    assert [path.name for path in tmp_path.iterdir()] == ["plate.csv"]
