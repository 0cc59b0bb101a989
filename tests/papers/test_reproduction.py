"""benchmarks/papers.py runs, and measures what docs/papers.md says that it does."""

import importlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread
from scipy.stats import kstest, norm

import tdl
from tdl.fitting.plan import table_of

ROOT = Path(__file__).parents[2]


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module


def test_the_quick_run_prints_every_table_and_draws_every_picture(tmp_path):
    command = [sys.executable, ROOT / "benchmarks/papers.py", "--quick", "--figures", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    page = (ROOT / "docs/papers.md").read_text(encoding="utf-8")
    assert done.stdout.count("\n|---") == 6
    assert "nan" not in done.stdout
    for label in ("| Figure 1, equation 13 |", "| Figure 4, equation 12 |", "| trimodal, RMSE |"):
        assert label in done.stdout
        assert label in page
    pictures = sorted(tmp_path.glob("*.png"))
    assert [p.name for p in pictures] == sorted(p.name for p in ROOT.glob("docs/figures/paper-*"))
    for picture in pictures:
        assert f"(figures/{picture.name})" in page
        assert imread(picture)[..., :3].std() > 0.05


def test_varying_a_spec_is_the_same_as_editing_it(load):
    name = "shawe-taylor-figure-1"
    text = (ROOT / "specs" / f"{name}.tdl").read_text(encoding="utf-8")
    edited = text.replace("count=20", "count=7").replace("rows=200", "rows=60") + "seed 3"
    entry = tdl.solve(tdl.parse(edited)).report["touchstones"]["cdf"]
    errors = load("paper_constraints").errors(load("paper_specs").varied(name, 3, 7, rows=60))
    assert errors.fresh == pytest.approx(entry["fresh_rms"])
    assert errors.truth == pytest.approx(entry["truth"]["model_rms"])
    assert entry["train"] <= errors.drawn <= 0.02 + 1e-6
    assert np.isnan(errors.widened)


def test_an_infeasible_seed_is_counted_and_solved_with_a_wider_epsilon(load):
    name = "shawe-taylor-figure-3"
    with pytest.raises(tdl.InfeasibleError):
        tdl.solve(load("paper_specs").varied(name, 0, 200))
    curve = load("paper_constraints").curve(name, 50, (0, 200), seeds=1)
    assert curve.infeasible.tolist() == [0, 1]
    assert curve.widened[0, 1] > max(0.02, curve.drawn[0, 1])
    assert np.isfinite(curve.fresh).all()


def test_a_wide_kernel_and_central_halfspaces_give_the_steep_fall(load):
    module = load("paper_constraints")
    none, ten, fifty = np.median(module.curve(module.STEEP_SPEC, 500, (0, 10, 50), 9).fresh, axis=0)
    assert ten < 0.7 * none and fifty < 0.4 * none


def test_an_empty_slab_helps_only_if_the_labels_follow_the_clusters(load):
    module = load("paper_slabs")
    _, apart, unrelated = (module.errors(case, 0) for case in module.CASES)
    assert apart["slab, density"] < min(apart["SVM"], 0.03)
    assert unrelated["slab, density"] > unrelated["SVM"]


def test_rivals_train_on_the_same_rows_and_are_tested_on_others(load):
    varied = load("paper_specs").varied
    kde, *rivals = (
        table_of(varied(f"ganti-{model}", 2, density="outlier", rows=500)).values
        for model in ("kde", "default", "tuned")
    )
    for rows in rivals:
        np.testing.assert_array_equal(rows, kde)
    tested = load("paper_hyperkernel").held_out("outlier", 500, 2)
    assert not np.isin(tested.round(9), kde.round(9)).any()
    assert kstest(tested, lambda x: 0.1 * norm.cdf(x) + 0.9 * norm.cdf(x, 0, 0.1)).pvalue > 0.001


def test_scores_match_a_kernel_estimate_written_out(load):
    module, name = load("paper_hyperkernel"), "ganti-claw-kde"
    rows = table_of(load("paper_specs").written(name)).values[:, 0]
    x = module.held_out("claw", 50, 0)
    estimate = norm.pdf(x[:, None], rows, 0.65).mean(axis=1)
    truth = norm.pdf(x) / 2 + sum(norm.pdf(x, k / 2 - 1, 0.1) for k in range(5)) / 10
    scores = module.scores(name, "claw", 16, seeds=1, tested=50)
    assert scores.nll[0] == pytest.approx(-np.log(estimate).mean(), rel=1e-4)
    assert scores.rmse[0] == pytest.approx(np.sqrt(np.mean((estimate - truth) ** 2)), rel=1e-4)
