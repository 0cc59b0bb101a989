"""The papers' specs solve as they are written."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

import tdl
from tdl.cli import main

SPECS = Path(__file__).parents[2] / "specs"
PAPERS = sorted([*SPECS.glob("shawe-taylor-*.tdl"), *SPECS.glob("ganti-*.tdl")])


def test_both_papers_have_specs():
    assert {path.name.split("-")[0] for path in PAPERS} == {"shawe", "ganti"}


@pytest.mark.parametrize("path", PAPERS, ids=lambda path: path.stem)
def test_a_spec_solves_and_keeps_its_constraints(path, tmp_path):
    model = tmp_path / "model.tdlm"
    outcome = CliRunner().invoke(main, ["solve", str(path), "--json", "-o", str(model)])
    assert outcome.exit_code == 0, outcome.output
    report = json.loads(outcome.stdout)
    assert report["status"] == "optimal"
    assert tdl.load(model).weights.sum() == pytest.approx(1)
    for name, epsilon in report["subject_to"].items():
        assert report["touchstones"][name]["train"] <= epsilon + 1e-6
