"""Files that were saved by an earlier betahat must open, and say what they said then."""

import json

import pytest
from numpy.testing import assert_allclose
from uncertainty.record_fits import FOLDER, answers

import betahat as bh

RECORDED = dict(map(json.loads, (FOLDER / "answers.jsonl").read_text().splitlines()))


@pytest.mark.parametrize("kind", RECORDED)
def test_an_old_file_opens_and_predicts(kind, tmp_path):
    bh.load(FOLDER / f"{kind}.json").save(tmp_path / "again.json")
    found = answers(kind, bh.load(tmp_path / "again.json"))
    for name, value in RECORDED[kind].items():
        assert_allclose(found[name], value, 1e-3 if name == "confint" else 1e-6, 1e-12, True, name)
