"""The architecture page names the packages, the steps and the retries that the code has."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "architecture.md").read_text("utf-8")


def test_its_table_of_packages_is_the_import_contract():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    layers = [set(layer.split(" | ")) for layer in contracts["contracts"][0]["layers"]]
    rows = re.findall(r"(?m)^\| (`.*?) \|", PAGE.split("## Packages")[1].split("\n## ")[0])
    assert [set(re.findall(r"`(\w+)", row)) for row in rows] == layers


def test_its_steps_are_logged_and_it_lists_every_retry():
    paths = [*(ROOT / "tdl").rglob("*.py"), *(ROOT / "plugins").rglob("*.py")]
    lines = (
        line for path in paths for line in re.findall(r"with step\(.*", path.read_text("utf-8"))
    )
    logged = {name for line in lines for name in re.findall(r'"(.*?)"', line)}
    section = PAGE.split("## A spec's way")[1].split("\n## ")[0]
    named = set(re.findall(r"\| (\w+ing\b[\w ]*) \|", section))
    assert len(named) > 15 and named <= logged
    assert {name for name in logged if name.startswith("retrying")} <= named
