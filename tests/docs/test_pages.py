"""The examples of the README and the docs run, and their links lead somewhere."""

import re
import shlex
import shutil
from decimal import Decimal
from pathlib import Path

import pytest
from click.testing import CliRunner

import tdl
from tdl.cli import main

ROOT = Path(__file__).parents[2]
PLUGIN = ROOT / "docs" / "example-plugin"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"# ([\w/-]+\.(?:py|tdl|toml))\n")
NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?")
# A fit's last digits depend on the processor, whose sums round in their own order.
TOLERANCE = 0.005
RUNNABLE = {"tdl", "python", "sh", "console"}


def blocks(page):
    return BLOCK.findall(page.read_text("utf-8"))


def plugin_file(text):
    """The file of the example plugin that a block shows, if it shows one."""
    named = FILE_NAME.match(text)
    return PLUGIN / named[1] if named and (PLUGIN / named[1]).exists() else None


def examples(page):
    return [
        (kind, text) for kind, text in blocks(page) if kind in RUNNABLE and not plugin_file(text)
    ]


def each_page(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.stem)


def run_line(line, shown=""):
    """Run a line's tdl commands. Of any other, such as a benchmark, only the script must exist."""
    for command in line.split(" && "):
        program, *words = shlex.split(command, comments=True) or [""]
        if Path(program).name != "tdl":
            assert all((ROOT / word).exists() for word in words if word.endswith(".py")), command
            continue
        words, target = (words[:-2], words[-1]) if ">" in words else (words, None)
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        fails = shown.startswith("error:")
        assert bool(result.exit_code) == fails, f"{command}\n{result.output}"
        if target:
            Path(target).write_text(result.stdout, "utf-8")
        if shown:
            printed = result.stderr[result.stderr.find("error:") :] if fails else result.stdout
            assert NUMBER.sub("N", printed) == NUMBER.sub("N", shown), command
            pairs = zip(NUMBER.findall(printed), NUMBER.findall(shown), strict=True)
            assert all(agrees(*pair) for pair in pairs), f"{command}\n{printed}"


def agrees(printed, shown):
    """Whether a number rounds to the one that is shown, or is within TOLERANCE of it."""
    half_digit = 0.5 * 10.0 ** Decimal(shown).as_tuple().exponent
    return float(printed) == pytest.approx(float(shown), rel=TOLERANCE, abs=half_digit)


def test_a_shown_number_must_be_right_to_its_digits_or_to_the_tolerance():
    assert agrees("0.2641", "0.26") and agrees("0.2641", "0.263895") and agrees("3.2e-07", "3e-07")
    assert not any(agrees("0.2641", shown) for shown in ("0.27", "0.2615", "0.29"))


@each_page([page for page in PAGES if examples(page)])
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "specs", tmp_path / "specs")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for kind, text in examples(page):
        if kind == "python":
            exec(compile(text, page.name, "exec"), names)
        elif kind == "tdl":
            tdl.parse(text, source=page.name)
            if named := FILE_NAME.match(text):
                Path(named[1]).write_text(text, "utf-8")
        elif kind == "sh":
            for line in text.splitlines():
                run_line(line)
        else:
            for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                run_line(*step.split("\n", 1))


def test_the_tutorial_shows_the_whole_example_plugin():
    shown = {
        path: text.partition("\n")[2]
        for _, text in blocks(ROOT / "docs" / "plugins.md")
        if (path := plugin_file(text))
    }
    files = (path for path in PLUGIN.rglob("*") if path.suffix in {".py", ".tdl", ".toml"})
    assert shown == {path: path.read_text("utf-8") for path in files}


@pytest.mark.parametrize(
    ("page", "spec"),
    [("README.md", "penguins.tdl"), ("docs/guides/published-totals.md", "totals.tdl")],
)
def test_a_quoted_spec_is_the_one_that_ships(page, spec):
    statements = re.sub(r"(?m)^#.*\n", "", (ROOT / "specs" / spec).read_text("utf-8"))
    assert ("tdl", statements) in blocks(ROOT / page)


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link that stays in the repository."""
    for target in re.findall(r'(?:\]\(|src=")([^)"\s]+)', re.sub(r"`[^`]*`", "", prose(page))):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


@each_page(PAGES)
def test_links_lead_somewhere(page):
    broken = [
        f"{path}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert not broken


def test_the_readme_links_to_every_page():
    readme, *others = PAGES
    assert {page.resolve() for page in others} <= {path for path, _ in links(readme)}
