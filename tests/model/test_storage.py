"""Model files: nothing is lost, and nothing but a valid model is let in."""

import json
import struct
import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tdl
import trees
from strategies import (
    QUANTIZER,
    density,
    draw_rows,
    events,
    mixture,
    mixtures,
    reloaded,
    whole_file,
)
from tdl.density import from_bytes
from tdl.format import packing, prediction
from tdl.model.components import Components

SAVED = density(mixture("walls", "palette", "tenths", gaps=[0], quantizer=QUANTIZER)).to_bytes()


def opened(content):
    """A file's header, and the arrays' bytes."""
    stream = zlib.decompressobj(-15, packing.DICTIONARY).decompress(content[10:])
    line, _, arrays = stream.partition(b"\n")
    return json.loads(line), arrays


def sealed(header, arrays):
    squeezer = zlib.compressobj(wbits=-15)
    body = squeezer.compress(json.dumps(header).encode() + b"\n" + arrays) + squeezer.flush()
    return struct.pack("<4sHI", b"TDLM", 2, zlib.crc32(body)) + body


def assert_same(first, second):
    assert whole_file(second) == whole_file(first)
    assert (second.columns, second.about) == (first.columns, first.about)
    np.testing.assert_array_equal(*(next(d.sample_encoded(50, seed=0)) for d in (first, second)))
    queries = [f"count({column.name} is missing)" for column in first.columns]
    queries += [f"P({column.name} < 0.6)" for column in first.columns if column.numeric]
    np.testing.assert_allclose(second.ask(queries), first.ask(queries), rtol=1e-12)


@settings(max_examples=60)
@given(mixtures(most=4), st.data())
def test_a_saved_model_is_the_same_also_after_given_and_marginal(model, data):
    models = [density(model)]
    with suppress(tdl.QueryError):
        models.append(models[0].given(data.draw(events(model)).text))
    names = data.draw(st.permutations([column.name for column in model.columns]))
    models.append(models[-1].marginal(names[:2]))
    for own in models:
        assert_same(own, reloaded(own))


@given(st.integers(0, 12), st.integers(1, 40), st.integers(0, 30))
def test_prediction_loses_nothing(lines, count, bits):
    rng = np.random.default_rng(bits)
    codes = np.cumsum(rng.integers(-(2**bits), 2**bits, (lines, count)), axis=0)
    scales = np.exp2(rng.integers(-20, 3, codes.shape) / 6)
    np.testing.assert_array_equal(prediction.join(*prediction.split(codes, scales), scales), codes)


def test_a_column_that_repeats_another_costs_few_bytes():
    one = mixture("plain", count=500, quantizer=QUANTIZER)
    (first,) = one.components.factors
    second = replace(first, column=replace(first.column, name="again"))
    two = replace(one, components=Components((first, second)))
    assert len(density(two).to_bytes()) < 1.25 * len(density(one).to_bytes())


def test_the_manual_gives_the_dictionary():
    page = (Path(__file__).parents[2] / "docs" / "file-format.md").read_text()
    lines = page.split("```text\n")[1].split("```")[0]
    assert lines.replace("\n", "").replace("\\n", "\n").encode() == packing.DICTIONARY


def test_every_cut_and_every_flipped_byte_is_refused():
    for place in range(len(SAVED)):
        flipped = SAVED[:place] + bytes([SAVED[place] ^ 4]) + SAVED[place + 1 :]
        for content in (SAVED[:place], flipped):
            with pytest.raises(tdl.ModelFileError):
                from_bytes(content)


def test_foreign_absent_and_newer_files_are_named(tmp_path):
    path = tmp_path / "m.tdlm"
    with pytest.raises(tdl.ModelFileError, match="cannot read"):
        tdl.load(path)
    for content, cause in [(b"a,b\n1,2\n", "not a tdl model"), (b"TDLM\3" + SAVED[5:], "format 3")]:
        path.write_bytes(content)
        with pytest.raises(tdl.ModelFileError, match=cause):
            tdl.load(path)


@pytest.mark.parametrize(
    "change",
    [
        {"components": 10**15},
        {"components": -1},
        {"population": 0},
        {"grain": [16, 0.01, 2, 1024]},
        {"grain": [1e-9, 3, 2, 1024]},
        {"grain": [-16, 3, 2, 1024]},
        {"hidden": ["x0", "x1", "x2"]},
        {"given": ["nothing > 1"]},
        {"histograms": {"x1": [1]}},
        {"columns": ["x0"]},
    ],
    ids=str,
)
def test_a_header_that_tdl_could_not_have_written_is_refused(change):
    header, arrays = opened(SAVED)
    assert_same(from_bytes(SAVED), from_bytes(sealed(header, arrays)))
    with pytest.raises(tdl.ModelFileError):
        from_bytes(sealed(header | change, arrays))


def test_data_after_the_arrays_is_refused():
    header, arrays = opened(SAVED)
    with pytest.raises(tdl.ModelFileError, match="does not end"):
        from_bytes(sealed(header, arrays + bytes(1000)))


def test_arrays_past_the_first_inflated_stretch_are_read(monkeypatch):
    model = density(mixture("smooth", "category", count=300))
    monkeypatch.setattr(packing, "MOST_HEADER_BYTES", 1000)
    assert_same(model, from_bytes(model.to_bytes()))


ODD = st.sampled_from(
    [None, True, 0, -1, 1, 2, 7, 0.5, 1e-290, 1e290, 10**400, np.nan, np.inf, "", "x0", "\ud800"]
) | st.sampled_from([[], {}, [0], [[1], [2]], [0, 1e-200], [1, 0, 4], "category"])
KEYS = ["low", "high", "step", "origin", "atoms", "levels", "gaps", "kind", "palette", "z", "x"]


@settings(max_examples=250)
@given(mixtures(), st.data())
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_altered_contents_give_a_working_model_or_an_error(model, data):
    header, arrays = opened(density(model).to_bytes())
    if data.draw(st.booleans()):
        place = data.draw(st.integers(0, len(arrays) - 1))
        arrays = arrays[:place] + data.draw(st.binary(min_size=1, max_size=1)) + arrays[place + 1 :]
    else:
        target = data.draw(st.sampled_from([header, *header["columns"]]))
        target[data.draw(st.sampled_from([*target, *KEYS]))] = data.draw(ODD)
    with suppress(tdl.ModelFileError, tdl.QueryError):
        loaded = from_bytes(sealed(header, arrays))
        assert from_bytes(loaded.to_bytes()).columns == loaded.columns
        assert len(loaded.sample(5, seed=0)) == 5
        assert not np.isnan(loaded.logpdf_encoded(draw_rows(model, 5))).any()
        assert 0 <= loaded.ask("P(x0 is missing or x0 > 1)") <= 1
        assert np.isfinite(loaded.ask(["mean(x0)", "quantile(x0, 0.5)"])).all()


RULED = ["three rules", "lookup", "chain with gaps", "sum with atoms", "months"]
TREE_KEYS = ["parents", "states", "homes", "fineness", "sparse", "dense", "floats", "rules"]


@settings(max_examples=150)
@given(st.sampled_from(RULED), st.integers(0, 1), st.data())
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_altered_tree_gives_a_working_model_or_an_error(name, seed, data):
    header, arrays = opened(density(trees.tree(name, seed)).to_bytes())
    if data.draw(st.booleans()):
        place = data.draw(st.integers(0, len(arrays) - 1))
        arrays = arrays[:place] + data.draw(st.binary(min_size=1, max_size=1)) + arrays[place + 1 :]
    else:
        target = data.draw(st.sampled_from([header, *header["rules"], *header["columns"]]))
        keys = TREE_KEYS if target is header else [*target, "gaps", "step"]
        target[data.draw(st.sampled_from(keys))] = data.draw(ODD)
    try:
        loaded = from_bytes(sealed(header, arrays))
    except tdl.ModelFileError:
        return
    assert from_bytes(loaded.to_bytes()).columns == loaded.columns
    assert not np.isnan(loaded.logpdf_encoded(next(loaded.sample_encoded(5, seed=0)))).any()
    for name in filter(str.isidentifier, (column.name for column in loaded.columns[:3])):
        masses = loaded.ask([f"P(`{name}` is missing)", f"P(`{name}` is not missing)"])
        assert masses.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "position", "change", "cause"),
    [
        ("pair", 0, {"step": 0.2}, "share their grid"),
        ("pair", 0, {"high": 2.0}, "bounds are in the same order"),
        ("sum", 1, {"step": 0.3}, "addends with that step"),
        ("sum with gaps", 1, {"gaps": False}, "gaps just if"),
        ("lookup", 0, {"levels": ["red"]}, "cannot take"),
        ("lookup", 3, {"gaps": False}, "has a gap"),
    ],
)
def test_a_rule_that_cannot_hold_on_its_columns_is_refused(name, position, change, cause):
    header, arrays = opened(density(trees.tree(name)).to_bytes())
    header["columns"][position] |= change
    with pytest.raises(tdl.ModelFileError, match=cause):
        from_bytes(sealed(header, arrays))


def test_a_failed_save_leaves_the_old_file_and_no_other(tmp_path, monkeypatch):
    path = tmp_path / "m.tdlm"
    path.write_bytes(b"old")

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(tdl.TdlError, match="No space left"):
        from_bytes(SAVED).save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_a_save_goes_through_a_link_and_keeps_the_permissions(tmp_path):
    path, link = tmp_path / "m.tdlm", tmp_path / "link"
    path.touch(0o600)
    link.symlink_to(path)
    from_bytes(SAVED).save(link)
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (SAVED, 0o600)
