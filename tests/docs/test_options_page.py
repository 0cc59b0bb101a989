"""docs/options.md follows the declarations. Run this file to write the page again."""

import inspect
from pathlib import Path

from tdl.fitting.terms import TERMS
from tdl.language.catalog import names_of
from tdl.options import describe_options
from tdl.plugin.loading import registry
from tdl.schema.declared import TYPES
from tdl.table.sources import SOURCES

PAGE = Path(__file__).parents[2] / "docs" / "options.md"
COMMAND = "python tests/docs/test_options_page.py"
HEAD = f"""\
<!-- Generated from the declarations by `{COMMAND}`. -->
# Options

Everything here is written in [one form](language.md#syntax), `name(value, option=value)`. Values
without a name fill the options in the order shown. `tdl plugins` also lists installed plugins."""


def built_in(kind):
    return [e.cls for e in registry().entries if (e.kind, e.origin) == (kind, "tdl-density")]


def described(cls):
    yield "### " + ", ".join(f"`{name}`" for name in names_of(cls))
    yield inspect.getdoc(cls).split("\n\n")[0]
    rows = []
    for option in describe_options(cls):
        default = "required" if option.required else option.default and f"`{option.default}`"
        cells = (f"`{option.name}`", option.type, default, option.doc)
        rows.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    if rows:
        yield "\n".join(["| option | type | default | meaning |", "|---|---|---|---|", *rows])


def page():
    sections = {
        "Data sources": SOURCES,
        "Column types": TYPES,
        "Touchstone classes": built_in("touchstone"),
        "Model families": built_in("family"),
        "Terms": TERMS,
        "Backends": built_in("backend"),
    }
    parts = [HEAD]
    for heading, classes in sections.items():
        parts += [f"## {heading}", *(part for cls in classes for part in described(cls))]
    return "\n\n".join(parts) + "\n"


def test_the_page_is_current():
    assert PAGE.read_text("utf-8") == page(), f"docs/options.md is stale: run `{COMMAND}`"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
