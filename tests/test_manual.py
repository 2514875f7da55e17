"""The manual builds, and its code and the examples run."""

import re
import runpy
import shutil
from pathlib import Path

import pytest
from matplotlib import pyplot
from mkdocs.commands.build import build
from mkdocs.config import load_config

import betahat as bh

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.M | re.S)
PAGES = [
    page for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")) if BLOCK.search(page.read_text())
]


@pytest.fixture
def scratch_checkout(tmp_path, monkeypatch):
    """A folder with the examples, in which code may write files."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pyplot, "show", lambda: None)
    yield tmp_path
    pyplot.close("all")


def skip_without_mopac(code):
    if "mopac" in code and not shutil.which("mopac"):
        pytest.skip("MOPAC is not installed")


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_the_code_of_a_page_runs_without_warnings(page, scratch_checkout):
    code = "\n".join(BLOCK.findall(page.read_text()))
    skip_without_mopac(code)
    exec(compile(code, page, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize(
    "name", sorted(str(p.relative_to(ROOT)) for p in ROOT.glob("examples/**/*.py"))
)
def test_an_example_runs_and_prints(name, scratch_checkout, capsys):
    skip_without_mopac(name)
    runpy.run_path(str(scratch_checkout / name), run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_manual_builds_and_covers_every_public_name(tmp_path):
    build(load_config(str(ROOT / "mkdocs.yml"), site_dir=str(tmp_path)))
    manual = "".join(page.read_text() for page in tmp_path.rglob("*.html"))
    assert [name for name in bh.__all__ if getattr(bh, name) and name not in manual] == []
