"""Whole-number codes as what is left after a linear prediction from the lines before them.

Columns that move together have centres and widths that move together, so the remainders are
small, and compress far better than the codes. Nothing is lost.
"""

import numpy as np

from tdl.arrays import Floats, Ints

_WINDOW = 8
_UNIT = 16
# Rounding at a half would meet exact ties, which two machines might settle differently.
_NEARLY_HALF = 0.4999137
_BITS_PER_COEFFICIENT = 6


def coefficient_counts(lines: int) -> list[int]:
    """For each line, a constant and a slope on each of the lines just before it."""
    return [1 + min(line, _WINDOW) for line in range(lines)]


def split(codes: Ints, scales: Floats) -> tuple[list[Ints], Ints]:
    """Coefficients and remainders of (lines, components) codes, which stand for codes * scales."""
    values, remainders = codes * scales, codes.copy()
    coefficients: list[Ints] = []
    for line in range(len(codes)):
        inputs = _inputs(values, line)
        weighted = inputs / scales[line]
        choices = [np.zeros(len(inputs), np.int64) for _ in range(3)]
        for choice, used in zip(choices[1:], (1, len(inputs)), strict=True):
            slopes = np.linalg.lstsq(weighted[:used].T, codes[line], rcond=1e-6)[0]
            choice[:used] = np.rint(slopes * _UNIT)
        left = [codes[line] - _predicted(choice, inputs, scales[line]) for choice in choices]
        best = int(np.argmin(list(map(_bits, choices, left))))
        coefficients.append(choices[best])
        remainders[line] = left[best]
    return coefficients, remainders


def join(coefficients: list[Ints], remainders: Ints, scales: Floats) -> Ints:
    """The inverse of `split`."""
    codes, values = remainders.copy(), np.empty(remainders.shape)
    for line, own in enumerate(coefficients):
        codes[line] += _predicted(own, _inputs(values, line), scales[line])
        values[line] = codes[line] * scales[line]
    return codes


def _inputs(values: Floats, line: int) -> Floats:
    return np.vstack([np.ones(values.shape[1]), values[max(line - _WINDOW, 0) : line]])


def _predicted(coefficients: Ints, inputs: Floats, scales: Floats) -> Ints:
    total = (coefficients[:, None] * inputs).sum(axis=0)
    return np.asarray(np.floor(total / (_UNIT * scales) + _NEARLY_HALF), np.int64)


def _bits(coefficients: Ints, remainders: Ints) -> float:
    """Roughly what they cost to save."""
    spent = _BITS_PER_COEFFICIENT * np.count_nonzero(coefficients)
    return float(spent + np.log2(1 + np.abs(remainders)).sum())
