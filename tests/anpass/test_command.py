import io
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from anpass.potentials import assert_constants, dense_fit, morse, quartic

import betahat as bh
from betahat.cli.main import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def text():
    bh.anpass.write("anpass1.in", *morse(3, [[3]]), title="CCSD(T) POINT !END")
    return Path("anpass1.in").read_text()


@pytest.fixture
def piped(monkeypatch, capsys):
    def run(text, status=0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        assert main(["anpass"]) == status
        return capsys.readouterr()[status > 0]

    return run


def files():
    return {path.name for path in Path().iterdir()}


def constants(path="fort.9903"):
    return bh.anpass.read_force_constants(path)[1]


def long_line(report):
    return report[: report.index("\n0EIGENVALUE")].splitlines()[-1]


def edit_line(text, number, change):
    lines = text.split("\n")
    lines[number - 1] = change(lines[number - 1])
    return "\n".join(lines)


def test_both_passes_write_what_scripts_read(text):
    assert main(["anpass", "anpass1.in"]) == 0
    assert files() == {"anpass1.in", "anpass1.out", "anpass2.in", "anpass2.out", "fort.9903"}
    field = bh.anpass.fit(*morse(3, [[3]]))
    count, *rows = Path("fort.9903").read_text().splitlines()
    assert count == "          22"
    assert f"    3    3    1    0{field.params['F(3,3,1)']:20.12f}" in rows
    line = long_line(Path("anpass1.out").read_text())
    assert line == "".join(f"{value:20.12f}" for value in (*field.point, field.energy))
    second = text.replace("!STATIONARY POINT\n", "")
    second = second.replace("END OF DATA", f"STATIONARY POINT\n{line}\nEND OF DATA")
    assert Path("anpass2.in").read_text() == second
    last = Path("anpass2.out").read_text().splitlines()[-1]
    assert float(last.split()[6]) == pytest.approx(field.rss)


@pytest.mark.parametrize(
    ("options", "written"),
    [
        (["-q"], {"anpass2.in"}),
        (["-once"], {"anpass1.out"}),
        (["--no-refit"], {"anpass1.out"}),
        (["-debug", "-once", "-q"], set()),
    ],
)
def test_flags_choose_the_files(text, options, written):
    assert main(["anpass", *options, "anpass1.in"]) == 0
    assert files() == {"anpass1.in", "fort.9903"} | written


def test_force_constants_go_beside_the_input(text):
    Path("in").mkdir()
    Path("anpass1.in").rename("in/linear.in")
    assert main(["anpass", "in/linear.in"]) == 0
    assert {path.name for path in Path("in").iterdir()} == {"linear.in", "linear.out", "fort.9903"}


@pytest.mark.parametrize("signs", [1, [1, 1, -1], -1])
def test_two_runs_from_standard_input_give_the_stationary_constants(piped, signs):
    x, energies, exponents, expected, point = quartic(3, [[2]], curvatures=np.array(signs))
    bh.anpass.write("anpass1.in", x, energies - 0.5, exponents)
    first = Path("anpass1.in").read_text()
    line = long_line(piped(first))
    np.testing.assert_allclose(np.array(line.split(), float), [*point, -0.5], atol=1e-12)
    second = first.replace("END OF DATA", f"STATIONARY POINT\n{line}\nEND OF DATA")
    report = piped(second.replace("!STATIONARY POINT\n", ""))
    assert "RESIDUALS" in report.splitlines()[-1]
    np.testing.assert_allclose(constants(), expected, atol=1e-5)


def test_standard_input_expands_about_the_lowest_point(piped):
    x, energies, exponents = morse(2)
    x = x + np.array([0.005, 0])
    bh.anpass.write("anpass1.in", x, energies, exponents)
    piped(Path("anpass1.in").read_text())
    expected = dense_fit(x - x[energies.argmin()], energies - energies.min(), exponents)[0]
    assert_constants(constants(), expected, exponents)


def test_evaluate_gives_the_energy_at_a_point(text, piped):
    text = text.replace("END OF DATA", "POINT\n-0.0050000-0.0050000 0.0000000\nEND OF DATA")
    report = piped(text.replace("!STATIONARY POINT", "!EVALUATE"))
    x, energies, _ = morse(3, [[3]])
    (expected,) = energies[(x == [-0.005, -0.005, 0]).all(axis=1)]
    assert float(report.split()[-1]) == pytest.approx(expected, abs=1e-8)


def test_json(text, capsys):
    assert main(["anpass", "--json", "anpass1.in"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert record["converged"]
    assert list(record["params"].values()) == pytest.approx(constants(), abs=1e-12)


FORMS = {
    "windows": lambda t: "\ufeff" + t.replace("\n", "\r\n"),
    "preamble": lambda t: "a note\nTITLE\n" + t,
    "skipped job": lambda t: "!SKIP\n!INPUT\nnonsense\n!END\n" + t,
    "short keywords": lambda t: re.sub(r"(?m)^([A-Z].{5}|!...)[A-Z ]*$", r"\1", t),
    "print level": lambda t: t.replace("INDEPE", "PRINT\n  99\nINDEPE"),
    "no format line": lambda t: t.replace("-2\n(3F12.8,f20.12)", "-1"),
    "wrapped rows": lambda t: re.sub(r"(?m)^(.{24})(.{12} +0\.\d{12})$", r"\1\n\2", t),
    "split count": lambda t: t.replace("69   -2", "69\n-2"),
    "fortran exponents": lambda t: re.sub(r"(\.\d{12})\n", r"\1D+00\n", t),
    "weights": lambda t: re.sub(r"(\.\d{12})\n", r"\1 2.0\n", t).replace("69   -2", "69 2"),
    "other order": lambda t: re.sub(r"(?s)(DATA P.*)(UNKNOWNS.*)(END OF)", r"\2\1\3", t),
    "blank lines and tabs": lambda t: t.replace("0\n", "0\n\n").replace("  ", "\t"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_input_gives_the_same_constants(text, form):
    assert FORMS[form](text) != text
    Path("other.in").write_bytes(FORMS[form](text).encode())
    assert main(["anpass", "other.in"]) == 0
    expected = bh.anpass.fit(*morse(3, [[3]])).force_constants
    np.testing.assert_allclose(constants(), expected, atol=1e-9)
    assert main(["anpass", "anpass2.in"]) == 0
    np.testing.assert_allclose(constants(), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("line", "change", "message"),
    [
        (7, lambda s: "70 -2", "line 7: the count is 70, but 69 points"),
        (7, lambda s: "92 -2", "line 7: the count is 92, but 69 points"),
        (7, lambda s: "69 2", "line 9: expected 5 numbers"),
        (5, lambda s: "2", "line 9: expected 3 numbers"),
        (79, lambda s: "21", "line 80: 21 UNKNOWNS"),
        (20, lambda s: s[:36], "line 20: expected 4 numbers"),
        (77, lambda s: s[:36], "line 77: expected 4 numbers"),
        (20, lambda s: s + " 1", "line 20: expected 4 numbers"),
        (20, lambda s: s[:36] + " ********", r"line 20: '\*+' is neither"),
        (20, lambda s: s[:36] + " NaN", "line 20: nan is not"),
        (78, lambda s: "UNKOWNS", "line 78: 'UNKOWNS'"),
        (82, lambda s: s[:-1] + "-1", "line 82: -1 is not an exponent"),
        (88, lambda s: "!FTI", "line 88: expected a directive"),
    ],
)
def test_faults_are_reported_with_their_line(text, capsys, line, change, message):
    Path("anpass1.in").write_text(edit_line(text, line, change))
    assert main(["anpass", "anpass1.in"]) == 2
    assert re.search(message, capsys.readouterr().err)
    assert files() == {"anpass1.in"}


def test_a_file_cut_anywhere_is_an_error(text, piped):
    for stop in [*range(0, len(text) - 80, 97), *range(len(text) - 80, len(text) - 1, 3)]:
        assert re.search(r"line \d+", piped(text[:stop], status=2))
    assert files() == {"anpass1.in"}


def test_a_template_is_read_but_not_fitted(text, capsys):
    Path("template.in").write_text(re.sub(r" +0\.\d{12}\n", "\n", text))
    template = bh.anpass.read("template.in")
    assert (template.energies, template.displacements.shape) == (None, (69, 3))
    bh.anpass.write("zeros.in", template.displacements, None, template.exponents)
    for name in ("template.in", "zeros.in"):
        assert main(["anpass", name]) == 2
        assert "this is a template" in capsys.readouterr().err


def test_undetermined_constants_are_not_written(capsys):
    x, energies, exponents = morse(3)
    kept = np.count_nonzero(x, axis=1) < 3
    bh.anpass.write("anpass1.in", x[kept], energies[kept], exponents)
    assert main(["anpass", "anpass1.in"]) == 1
    assert "F(3,2,1)" in capsys.readouterr().err
    assert files() == {"anpass1.in"}


def test_a_wrong_energy_is_in_the_report_and_on_standard_error(capsys):
    x, energies, exponents = morse(3)
    energies[40] += 1e-6
    bh.anpass.write("anpass1.in", x, energies, exponents)
    assert main(["anpass", "anpass1.in"]) == 0
    assert "point 41 " in capsys.readouterr().err
    assert "point 41 " in Path("anpass1.out").read_text()


@pytest.mark.parametrize("out", ["missing/report", "anpass1.in", "fort.9903", "."])
def test_old_files_survive_a_run_that_cannot_write(text, out):
    Path("fort.9903").write_text("old")
    assert main(["anpass", "anpass1.in", out]) == 2
    assert files() == {"anpass1.in", "fort.9903"}
    assert (Path("fort.9903").read_text(), Path("anpass1.in").read_text()) == ("old", text)


def test_writing_loses_no_digits():
    x, energies, exponents, *_ = quartic(2, step=1 / 300)
    weights = np.linspace(0, 1e9, len(x))
    bh.anpass.write("a.in", x, energies, exponents, weights=weights)
    job = bh.anpass.read("a.in")
    for found, given in ((job.displacements, x), (job.energies, energies), (job.weights, weights)):
        np.testing.assert_allclose(found, given, rtol=0, atol=1e-15 * np.abs(given).max())


@pytest.mark.parametrize("first", ["           2\n", "\n", ""])
def test_fort_9903_is_read_from_any_program(first):
    Path("f").write_text(first + "    1    1    0    0   8.5\n    3    1    1    0  -1.25\n")
    indices, values = bh.anpass.read_force_constants("f")
    assert (indices.tolist(), values.tolist()) == ([[1, 1, 0, 0], [3, 1, 1, 0]], [8.5, -1.25])


def test_the_command_loads_neither_scipy_nor_numba(text):
    script = (
        "import sys, betahat.cli.main as m; m.main(['anpass', 'anpass1.in']); print(*sys.modules)"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert not {"scipy", "numba"} & set(run.stdout.split())
