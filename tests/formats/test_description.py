"""A second reader, written from docs/file-format.md alone, finds the same parameters."""

import json
import math
import zlib
from pathlib import Path

import numpy as np
import pytest

import trees
from strategies import density
from tdl.density import from_bytes
from tdl.model.numeric import Numeric

PAGE = (Path(__file__).parents[2] / "docs" / "file-format.md").read_text()
DICTIONARY = PAGE.split("```text\n")[1].split("```")[0].replace("\n", "").replace("\\n", "\n")


class Stream:
    def __init__(self, content):
        inflated = zlib.decompressobj(-15, DICTIONARY.encode()).decompress(content[10:])
        line, _, self.rest = inflated.partition(b"\n")
        self.header = json.loads(line)

    def group(self, shapes, plain=False):
        sizes = [math.prod(shape) for shape in shapes]
        count, items = sum(sizes), np.empty(0, int)
        if count:
            width = self.rest[0] or 8
            planes = np.frombuffer(self.rest[1 : 1 + width * count], np.uint8).reshape(width, count)
            items = (planes.astype(np.uint64) << 8 * np.arange(width, dtype="u8")[:, None]).sum(0)
            items = items.astype(np.int64) if self.rest[0] else items.view(float)
            if self.rest[0] and not plain:
                items = np.where(items % 2, -(items + 1) // 2, items // 2)
            self.rest = self.rest[1 + width * count :]
        parts = np.split(items, np.cumsum(sizes, dtype=int))
        return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=False)]

    def sparse(self, shapes, floats=()):
        """Each table of (states, outcomes), as an (outcomes, states) matrix."""
        coded = [n for n in range(len(shapes)) if n not in floats]
        listed = [n for n in range(len(shapes)) if n in floats or shapes[n][1] > 8]
        sizes = self.group([shapes[n][:1] for n in listed])
        firsts = self.group([((own > 0).sum(),) for own in sizes])
        gaps = self.group([(own.sum() - (own > 0).sum(),) for own in sizes], plain=True)
        places = {}
        for n, own, first, gap in zip(listed, sizes, firsts, gaps, strict=True):
            first, gap, outcomes = iter(np.cumsum(first)), iter(gap), []
            for place in (place for size in own for place in range(size)):
                outcomes.append(outcomes[-1] + next(gap) + 1 if place else next(first))
            places[n] = np.array(outcomes, int), np.repeat(np.arange(len(own)), own)
        entries = [places[n][0].shape if n in places else shapes[n][::-1] for n in coded]
        wanted = entries, [shapes[n][:1] for n in coded], [shapes[n][1:] for n in coded]
        codes = zip(coded, *(self.group(own, plain=True) for own in wanted), strict=True)
        parts = {}
        for n, mass, *others in codes:
            if n not in places:
                places[n], mass = np.nonzero(mass), mass[mass > 0]
            parts[n] = [np.maximum(own, 0.25) ** 3 for own in (mass, *others)]
        wanted = [s for n in floats for s in (places[n][0].shape, shapes[n][:1], shapes[n][1:])]
        arrays = iter(self.group(wanted))
        parts |= {n: [next(arrays) for _ in range(3)] for n in floats}
        tables = []
        for n, (mass, fallback, background) in sorted(parts.items()):
            tables.append(np.outer(background / background.sum(), fallback))
            tables[-1][places[n]] += mass
        return [table / table.sum(axis=0) for table in tables]


def predicted(remainders, coefficients, scales):
    codes = remainders.astype(float)
    for j in range(len(codes)):
        a, *b = next(coefficients)
        total = a + sum(b * codes[i] * scales[i] for i, b in enumerate(b, max(j - 8, 0)))
        codes[j] += np.floor(total / (16 * scales[j]) + 0.4999137)
    return codes


def read(content):
    """The weights, the links, and by position the Gaussians, the tables and the lookups' cells."""
    stream = Stream(content)
    header, columns, grain = stream.header, stream.header["columns"], stream.header["grain"]
    for key in ("dz", "dx"):
        stream.group([(column[key][2],) for column in columns if key in column])
    lookups = [rule for rule in header.get("rules", ()) if "lookup" in rule]
    looked_up = {p: rule["keys"] for rule in lookups for p in rule["lookup"]}
    whole = [p for p in looked_up if {"levels", "step"} & set(columns[p])]
    saved = stream.group([(1 + ("gaps" in columns[p]), looked_up[p]) for p in whole])
    cells = {
        p: np.where(own[0] * (len(own) - 1), np.nan, np.cumsum(own[-1]))
        for p, own in zip(whole, saved, strict=True)
    }
    others = [p for p in looked_up if p not in whole]
    cells |= zip(others, stream.group([(looked_up[p],) for p in others]), strict=True)
    totals = [rule["sum"][2] for rule in header.get("rules", ()) if "sum" in rule]
    latent = {p: column for p, column in enumerate(columns) if p not in [*looked_up, *totals]}
    latent |= {rule["lookup"][0]: {"levels": range(rule["keys"])} for rule in lookups}
    states = [header["components"], *header.get("states", ())]
    homes = {p: header.get("homes", [0] * len(columns))[p] for p in sorted(latent)}
    warped = [
        [p for p in homes if homes[p] == n and "warp" in latent[p]] for n in range(len(states))
    ]
    sizes = [(len(own), count) for own, count in zip(warped, states, strict=True)]
    (weights,) = stream.group([(states[0],)])
    if grain:
        weights = np.cumsum(weights) ** 2 / (np.cumsum(weights) ** 2).sum()
        counts = [(1 + min(j, 8),) for own in warped for _ in "wc" for j in range(len(own))]
        coefficients = iter(stream.group(counts))
    widths, centres, gaussians = stream.group(sizes), stream.group(sizes), {}
    for own, width, centre, fine in zip(
        warped, widths, centres, header.get("fineness", [1] * len(states)), strict=True
    ):
        if grain:
            width = 2 ** (predicted(width, coefficients, np.ones(len(own))) / (grain[1] * fine))
            scales = np.sqrt(width) / (grain[0] * fine)
            centre = predicted(centre, coefficients, scales) * scales
        gaussians |= zip(own, zip(centre, width, strict=True), strict=True)
    outcomes = {p: len(latent[p].get("levels", [0])) + ("gaps" in latent[p]) for p in homes}
    tabled = [p for p in homes if {"levels", "gaps"} & set(latent[p])]
    sparse = [p for p in tabled if header.get("sparse") and p not in header.get("dense", ())]
    dense = sorted((p for p in tabled if p not in sparse), key=lambda p: p in gaussians)
    shapes = [
        (
            outcomes[p] if grain or p not in gaussians else 1,
            latent[p].get("palette", states[homes[p]]),
        )
        for p in dense
    ]
    tables = dict(zip(dense, stream.group(shapes), strict=True))
    if grain:
        tables = {p: (m := 2 ** (-own / grain[2])) / m.sum(axis=0) for p, own in tables.items()}
    shared = [p for p in dense if "palette" in latent[p]]
    for p, index in zip(shared, stream.group([(states[homes[p]],) for p in shared]), strict=True):
        tables[p] = tables[p][:, index]
    shapes = [(states[n], k) for n, k in zip(header.get("parents", ()), states[1:], strict=True)]
    links = stream.sparse(shapes, header.get("floats", ()))
    shapes = [(states[homes[p]], outcomes[p]) for p in sparse]
    tables |= zip(sparse, stream.sparse(shapes), strict=True)
    assert not stream.rest
    return weights, links, gaussians, tables, cells


def saved_files():
    yield from (path.read_bytes() for path in sorted(Path(__file__).parent.glob("*/*.tdlm")))
    yield from (density(trees.tree(name, n)).to_bytes() for name in trees.GRIDS for n in (0, 1))
    yield density(trees.tree("reals", 0)).given("x0 = 1").to_bytes()


@pytest.mark.parametrize("content", list(saved_files()), ids=len)
def test_the_page_is_enough_to_read_a_file(content):
    mixture = from_bytes(content).view.mixture
    (weights, links, gaussians, tables, cells), components = read(content), mixture.components
    np.testing.assert_allclose(weights, mixture.weights)
    for link, node in zip(links, components.nodes[1:], strict=True):
        np.testing.assert_allclose(link, node.table.dense)
    for position in components.homes:
        if isinstance(factor := components.factors[position], Numeric):
            np.testing.assert_allclose(gaussians[position], [factor.centres, factor.widths])
            if factor.missing is not None:
                np.testing.assert_allclose(tables[position][-1], factor.missing)
        else:
            np.testing.assert_allclose(tables[position], factor.expect(np.eye(len(factor.masses))))
    for position, own in cells.items():
        rule, column = components.rule(position), mixture.columns[position]
        expected = rule.combinations[:, rule.positions.index(position)]
        np.testing.assert_array_equal(column.grid(own) if column.step else own, expected)
