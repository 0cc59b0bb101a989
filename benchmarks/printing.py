"""Results as Markdown tables."""

import numpy as np


def geometric_mean(values):
    return float(np.exp(np.log(list(values)).mean()))


def cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def print_row(values):
    print("| " + " | ".join(map(cell, values)) + " |", flush=True)


def print_table(rows):
    """The first row's keys are the columns. Rows are printed as they come."""
    keys = None
    for row in rows:
        if keys is None:
            keys = list(row)
            print_row(keys)
            print("|" + "---|" * len(keys))
        print_row(row.get(key, "") for key in keys)
    print()
