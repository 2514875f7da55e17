"""`betahat calibrate`."""

import json

import numpy as np
import pytest
from calibration import toy

from betahat.cli.main import main


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_a_job_is_run_and_then_resumed(tmp_path, capsys):
    job = str(toy.job(tmp_path))
    assert main(["calibrate", job, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["params"] == pytest.approx(toy.TRUTH, rel=1e-5)
    assert json.loads((tmp_path / "job.best.json").read_text())["params"] == found["params"]
    assert main(["calibrate", job, "--quiet"]) == 0
    out, err = capsys.readouterr()
    assert (f"{found['evaluations']} evaluations came from the journal" in out, err) == (True, "")
    assert len(toy.runs(tmp_path)) == found["evaluations"] + 1
    assert not (tmp_path / "job-runs").exists()


def test_relative_outputs_with_sigma_a_template_file_and_a_fixed_value(tmp_path, capsys):
    job = toy.job(tmp_path)
    edit(job, "(\\S+)'", "(\\S+)', relative_to = 2")
    edit(job, 'column = "y"', 'column = "y", sigma = 0.01')
    edit(job, "c = 1", "c = { fixed = 0.1 }")
    edit(job, '"{a} {k} {c}\\n"', '{ file = "input.template" }')
    (tmp_path / "input.template").write_text("{a} {k} {c}\n")
    assert main(["calibrate", str(job), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["params"] == pytest.approx(toy.TRUTH | {"c": 0.1}, rel=1e-5)
    shape = np.exp(-1.3 * toy.TIMES)
    slopes = np.c_[shape, -2 * toy.TIMES * shape]
    slopes -= slopes[1]
    errors = 0.01 * np.sqrt(np.linalg.inv(slopes.T @ slopes).diagonal())
    assert list(found["stderr"].values()) == pytest.approx([*errors, 0], rel=0.01)
    assert found["nobs"] == 24


def test_no_answer_gives_status_1_and_the_best_point(tmp_path, capsys):
    assert main(["calibrate", str(toy.job(tmp_path, more="[run]\nmax_evaluations = 2"))]) == 1
    assert "NOT CONVERGED" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("files =", "file =", "unknown field `file`"),
        ('"{a} {k} {c}\\n"', '{ file = "absent" }', "there is no template"),
        ("lower = 0", "lowest = 0", "parameter k"),
        ("a = 1", "a = 1,5", "line 10"),
        ("a = 1", "a = { lower = 0 }", "needs a start for a"),
        ('column = "y"', 'column = "z"', "no column 'z'"),
        ("(\\S+)'", "(\\S+'", "not a regular expression"),
        ("(\\S+)'", "(\\S+)', relative_to = 26", "lacks that value"),
        ("VALUE = ", "VALUE = 2", "but the target has 25 rows"),
        ("c = 1", "c = 1\n[cluster]", "either scheduler or system"),
    ],
)
def test_mistakes_give_status_2(tmp_path, capsys, old, new, message):
    edit(job := toy.job(tmp_path), old, new)
    assert main(["calibrate", str(job)]) == 2
    assert message in capsys.readouterr().err
