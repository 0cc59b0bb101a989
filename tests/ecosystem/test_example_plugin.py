"""The example plugin, installed by pip beside a broken one, as a user would meet it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tdl

PLUGIN = Path(__file__).parents[2] / "docs" / "example-plugin"


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs Python where both plugins are installed, and gives what it prints."""
    site = tmp_path_factory.mktemp("site")

    def run(*arguments, status=0):
        path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
        done = subprocess.run(
            [sys.executable, *map(str, arguments)],
            env={**os.environ, "PYTHONPATH": path},
            cwd=site,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stderr if status else done.stdout

    broken = tmp_path_factory.mktemp("broken")
    project = (PLUGIN / "pyproject.toml").read_text().replace("example", "broken")
    (broken / "pyproject.toml").write_text(project)
    (broken / "tdl_broken").mkdir()
    (broken / "tdl_broken" / "__init__.py").write_text("raise ImportError('no licence key')")
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    run("-m", "pip", "install", *offline, "--target", site, PLUGIN, broken)
    return run


def test_it_is_listed_beside_the_broken_plugin(python):
    listed = json.loads(python("-m", "tdl", "plugins", "--json"))
    own = {each["name"] for each in listed["plugins"] if each["origin"] == "tdl-example"}
    assert own == {"moments", "kmeans", "piqp"}
    [broken] = listed["broken"]
    assert broken["origin"] == "tdl-broken"
    assert "no licence key" in broken["reason"]


def test_its_spec_solves_and_the_model_needs_no_plugin(python, tmp_path):
    model, spec = tmp_path / "m.tdlm", PLUGIN / "moments.tdl"
    printed = python("-m", "tdl", "solve", spec, "--backend", "piqp", "-o", model, "--json")
    report = json.loads(printed)
    assert (report["status"], report["backend"], report["family"]) == ("optimal", "piqp", "kmeans")
    assert report["touchstones"]["m"]["fresh"] < 0.01
    assert tdl.load(model).ask("mean(x1)") == pytest.approx(1.5, abs=0.3)


def test_its_backend_is_refused_a_likelihood(python, tmp_path):
    (spec := tmp_path / "s.tdl").write_text("data gaussians(means=[0])\nmodel kmeans\nminimize nll")
    assert "cannot solve nll" in python("-m", "tdl", "solve", spec, "--backend", "piqp", status=2)


def test_tailoring_lowers_the_error_of_a_class_without_gradients(python, tmp_path):
    a, b, c = np.random.default_rng(0).standard_normal((3, 500))
    np.save(tmp_path / "rows.npy", np.column_stack([a, a + 0.6 * b, c + 0.5 * a**2]))
    errors = {}
    # Three components have two free weights, so only moving them can match twenty moments.
    for objective, backend in [("nll", "native"), ("abs(m)", "piqp")]:
        (spec := tmp_path / "s.tdl").write_text(
            'data "rows.npy"\ntouchstone m = moments(degree=3, count=60)\n'
            f"model tailored_mixture(components=3)\nminimize {objective}"
        )
        report = json.loads(python("-m", "tdl", "solve", spec, "--backend", backend, "--json"))
        errors[objective] = report["touchstones"]["m"]["fresh"]
    assert errors["abs(m)"] < errors["nll"] / 2


def test_it_passes_its_conformance_checks(python):
    printed = python("-m", "pytest", "-p", "no:cacheprovider", "-v", PLUGIN / "test_conformance.py")
    for check in ("moments-closed_form", "kmeans-normalised", "piqp-norm_and_squared_loss"):
        assert f"[{check}] PASSED" in printed
