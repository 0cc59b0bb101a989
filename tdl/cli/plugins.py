"""The command that lists what the installed plugins offer."""

import inspect
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from tdl.cli.streams import json_flag, say, say_json, stray_output_diverted
from tdl.printing import aligned

if TYPE_CHECKING:
    from tdl.plugin.loading import Entry

_HEADINGS = {"touchstone": "Touchstone classes", "family": "Model families", "backend": "Backends"}


@click.command()
@json_flag
def plugins(as_json: bool) -> None:
    """List the touchstone classes, model families and backends, with their options."""
    from tdl.plugin.loading import registry

    with stray_output_diverted():
        offered = [_described(entry) for entry in registry().entries]
    broken = [asdict(each) for each in registry().broken]
    if as_json:
        say_json({"plugins": offered, "broken": broken})
        return
    sections = [
        "\n".join([heading, *(_text(entry) for entry in offered if entry["kind"] == kind)])
        for kind, heading in _HEADINGS.items()
    ]
    if broken:
        lines = (f"  {each['name']} ({each['origin']}): {each['reason']}" for each in broken)
        sections.append("\n".join(["Broken plugins", *lines]))
    say("\n\n".join(sections))


def _described(entry: "Entry") -> dict[str, Any]:
    from tdl.language.catalog import names_of
    from tdl.options import describe_options

    return {
        "kind": entry.kind,
        "name": entry.name,
        "aliases": names_of(entry.cls)[1:],
        "origin": entry.origin,
        "doc": " ".join((inspect.getdoc(entry.cls) or "").split("\n\n")[0].split()),
        "unavailable": entry.reason,
        "options": [asdict(option) for option in describe_options(entry.cls)],
    }


def _text(entry: dict[str, Any]) -> str:
    names = ", ".join([entry["name"], *entry["aliases"]])
    lines = [f"cannot run: {entry['unavailable']}"] if entry["unavailable"] else []
    lines += aligned(
        [
            (
                option["name"] + f"={option['default']}" * bool(option["default"]),
                f"{option['doc']} ({'required: ' * option['required']}{option['type']})",
            )
            for option in entry["options"]
        ]
    )
    head = f"  {names} ({entry['origin']}): {entry['doc']}"
    return "\n".join([head, *(f"      {line}" for line in lines)])
