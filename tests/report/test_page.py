import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

NAME = "<img src=x onerror=\"document.title='run'\">" + "w" * 60
LEVEL = "</td><script>document.title='run'</script>{{ 7 * 7 }}"

# Loads the page in a narrow frame, without its own policy, so that only escaping protects it.
PROBE = """<iframe width="360" srcdoc="%s" onload="
  const page = this.contentDocument, root = page.documentElement;
  document.body.textContent = JSON.stringify({
    title: page.title, text: page.body.textContent, scripts: page.scripts.length,
    images: [...page.images].map(image => image.naturalWidth),
    overflow: root.scrollWidth - root.clientWidth})"></iframe>"""


@pytest.fixture(scope="module")
def page(solved, tmp_path_factory):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({NAME: rng.normal(size=80), "kind": rng.choice([LEVEL, "plain"], 80)})
    result = solved(
        "touchstone t = boxes(count=10)", "model kde(bandwidth=tune(0.2, 0.4))", data=frame
    )
    path = tmp_path_factory.mktemp("page") / "report.html"
    result.save_page(path)
    assert list(result.report["baselines"]) == ["row sample", "histograms"]
    return path.read_text(encoding="utf-8")


def test_the_page_is_whole_in_one_file(page):
    assert not re.search(r"https?:|<link|<script|url\(", page)
    for part in ("full Gaussians", "Worst queries", "Tuning", "95% confidence", "Theorem"):
        assert part in page


def test_a_page_for_facts_without_rows(solved):
    page = solved("column x: real(min=0, max=1)", "known mean(x) = 0.4").page()
    assert "Known facts" in page and "<td>0.4</td>" in page and "no rows" in page


def test_in_a_browser_hostile_names_stay_text(page, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None and not os.environ.get("CI"):
        pytest.skip("there is no chromium on PATH")
    assert browser, "CI must have chromium on PATH"
    unguarded = re.sub(r"<meta http-equiv[^>]*>", "", page)
    (probe := tmp_path / "probe.html").write_text(PROBE % html.escape(unguarded), encoding="utf-8")
    flags = ["--headless", "--no-first-run", "--dump-dom", f"--user-data-dir={tmp_path / 'user'}"]
    off = ("gpu", "quic", "background-networking", "component-update", "sync")
    flags += [f"--disable-{feature}" for feature in off]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    dom = subprocess.run(
        [browser, *flags, probe.as_uri()], capture_output=True, text=True, check=True, timeout=120
    ).stdout
    seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))
    assert seen["title"].startswith("tdl report") and seen["scripts"] == 0
    assert NAME in seen["text"] and LEVEL in seen["text"]
    assert len(seen["images"]) == 3 and min(seen["images"]) > 300
    assert seen["overflow"] <= 0
