"""The language with the real data sources, column types and terms."""

import re
from pathlib import Path

import pytest

from tdl.errors import SpecError
from tdl.parsing import parse, parse_backend, read_spec


def test_a_spec_saved_on_windows_finds_its_data_beside_it(tmp_path):
    path = tmp_path / "a.tdl"
    path.write_bytes('data "größe.csv"\r\nseed 3\r\n'.encode("utf-8-sig"))
    spec = read_spec(path)
    assert (spec.source, spec.seed) == (str(path), 3)
    assert spec.data.options["path"] == tmp_path / "größe.csv"


def test_a_spec_in_another_encoding_is_refused(tmp_path):
    path = tmp_path / "a.tdl"
    path.write_bytes("seed 3".encode("utf-16"))
    with pytest.raises(SpecError, match="not UTF-8") as caught:
        read_spec(path)
    assert len(caught.value.errors) == 1


def test_generator_and_terms():
    spec = parse("data gaussians(means=[[0, 0], [1, 2]], sd=1)\nminimize nll + 3e-5 * norm")
    assert spec.data.options == {"means": ((0.0, 0.0), (1.0, 2.0)), "sd": 1.0}
    assert [term.call.name for term in spec.objective] == ["nll", "norm"]


def test_a_class_may_refuse_a_combination():
    with pytest.raises(SpecError, match=r"<spec>:1:11: real: min \(2\) is above max \(1\)"):
        parse("column x: real(2, 1)")


def test_backend():
    assert parse_backend("native()").name == "native"
    with pytest.raises(SpecError, match="did you mean 'native'"):
        parse_backend("nativ")


def test_the_manuals_specs_parse():
    manual = (Path(__file__).parents[2] / "docs/language.md").read_text(encoding="utf-8")
    specs = [parse(text) for text in re.findall(r"```tdl\n(.*?)```", manual, re.DOTALL)]
    assert [len(spec.candidates()) for spec in specs] == [1, 1, 6]
