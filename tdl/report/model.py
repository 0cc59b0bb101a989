"""What a density and its table hold, as plain data."""

from collections.abc import Sequence
from typing import Any

from tdl.density import Density
from tdl.format import storage
from tdl.model.components import Components
from tdl.schema.columns import Column


def describe_columns(columns: Sequence[Column]) -> list[dict[str, Any]]:
    return [
        {
            "name": column.name,
            "type": column.describe(),
            "levels": list(column.levels),
            "pooled": column.pooled,
            "atoms": list(column.atoms),
            "missing": column.gaps,
        }
        for column in columns
    ]


def describe_model(density: Density) -> dict[str, Any]:
    """What `tdl show --json` prints."""
    about, components = density.about, density.view.mixture.components
    return {
        "family": about.family,
        "components": len(density.weights),
        "bytes": len(storage.to_bytes(density.view.mixture, about)),
        "rows": about.rows,
        "population": about.population,
        "holds_rows": about.holds_rows,
        "holds_histograms": bool(about.histograms),
        "given": list(about.given),
        "hidden": list(about.hidden),
        "typical_errors": about.accuracy and about.accuracy.summary,
        "tree": _nodes(components),
        "rules": [text for rule in components.rules for text in rule.texts()],
        "columns": describe_columns(density.columns),
    }


def _nodes(components: Components) -> list[dict[str, Any]]:
    return [
        {
            "parent": node.parent if number else None,
            "states": components.states[number],
            "columns": [components.columns[position].name for position in node.positions],
        }
        for number, node in enumerate(components.nodes)
    ]
