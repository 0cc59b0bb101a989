"""What a density and its table hold, as plain data."""

from collections.abc import Sequence
from typing import Any

from tdl.density import Density
from tdl.format import storage
from tdl.schema.columns import Column


def describe_columns(columns: Sequence[Column]) -> list[dict[str, Any]]:
    return [
        {
            "name": column.name,
            "type": column.describe(),
            "levels": list(column.levels),
            "atoms": list(column.atoms),
            "missing": column.gaps,
        }
        for column in columns
    ]


def describe_model(density: Density) -> dict[str, Any]:
    """What `tdl show --json` prints."""
    about = density.about
    return {
        "family": about.family,
        "components": len(density.weights),
        "bytes": len(storage.to_bytes(density.view.mixture, about)),
        "rows": about.rows,
        "population": about.population,
        "holds_rows": about.holds_rows,
        "holds_histograms": bool(about.histograms),
        "given": list(about.given),
        "columns": describe_columns(density.columns),
    }
