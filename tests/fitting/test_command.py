"""`betahat fit` on the shipped example, whose answer is in Bates and Watts (1988)."""

import io
import json
from pathlib import Path

import pytest
from matplotlib import pyplot

from betahat.cli.main import main

EXAMPLE = str(Path(__file__).parents[2] / "examples/puromycin.csv")
FORMULA = "rate ~ vmax*conc/(km + conc)"


def test_report(capsys):
    assert main(["fit", FORMULA, EXAMPLE]) == 0
    report = capsys.readouterr().out
    for text in ("212.68", "6.947", "0.06412", "1195.45 on 10 degrees", "rate and conc", "+0.765"):
        assert text in report


def test_a_name_that_the_output_cannot_encode_is_escaped(monkeypatch):
    monkeypatch.setattr("sys.stdout", out := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main(["fit", "rate ~ β*conc/(km + conc)", EXAMPLE]) == 0
    out.flush()
    assert rb"\u03b2" in out.buffer.getvalue()


def test_json_and_plot(capsys, tmp_path):
    image = tmp_path / "fit.png"
    assert main(["fit", FORMULA, EXAMPLE, "--start", "km=1", "--json", "--plot", str(image)]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["converged"] is True
    assert result["params"] == pytest.approx({"vmax": 212.68374, "km": 0.06412128})
    assert result["stderr"] == pytest.approx({"vmax": 6.947155, "km": 0.00828095}, 1e-6)
    assert pyplot.imread(image).std() > 0
    pyplot.close("all")


def test_fixed_and_bounds(capsys):
    assert main(["fit", FORMULA, EXAMPLE, "--fixed", "vmax=200", "--bounds", "km=0.06:"]) == 0
    assert "km is on its lower bound, 0.06" in capsys.readouterr().out


def test_no_answer_is_status_1(capsys):
    assert main(["fit", FORMULA, EXAMPLE, "--start", "vmax=1,km=9", "--max-steps", "1"]) == 1
    printed = capsys.readouterr()
    assert "NOT CONVERGED" in printed.out
    assert "did not converge" in printed.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([FORMULA, "absent.csv"], "absent.csv"),
        (["speed ~ a*conc", EXAMPLE], "'speed'"),
        (["rate ~ a*conc +", EXAMPLE], "formula"),
        (["rate ~ __import__('os')", EXAMPLE], "formula"),
        ([FORMULA, EXAMPLE, "--start", "km"], "equals sign"),
        ([FORMULA, EXAMPLE, "--start", "kn=1"], "kn"),
        ([FORMULA, EXAMPLE, "--sigma", "error"], "error"),
        ([FORMULA, EXAMPLE, "--plot", "fit.txt"], ".png"),
    ],
)
def test_bad_input_is_status_2(capsys, arguments, message):
    assert main(["fit", *arguments]) == 2
    printed = capsys.readouterr()
    assert not printed.out
    assert message in printed.err
