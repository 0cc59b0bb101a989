from dataclasses import astuple, field, make_dataclass
from typing import Literal

import pytest

from language.vocabulary import FOLDER, Boxes, Mixture, Table
from tdl.language.catalog import Catalog
from tdl.language.checker import check_call
from tdl.options import describe_options, options_of


def test_descriptions():
    assert [astuple(each) for each in describe_options(Mixture)] == [
        ("width", 'a number or "auto"; above 0 and at most 100', '"auto"', "The width.", False),
        ("size", "a size such as 8 KB; at least 256 B", "8 KB", "The file's size.", False),
        ("components", "a whole number", "", "", False),
        ("standardize", "true or false", "true", "", False),
    ]
    assert astuple(describe_options(Table)[0]) == ("path", "a path", "", "", True)


@pytest.mark.parametrize("cls", [Boxes, Mixture])
def test_described_defaults_parse_back(cls):
    written = ", ".join(f"{d.name}={d.default}" for d in describe_options(cls) if d.default)
    catalog = Catalog("class", [cls])
    assert catalog.create(check_call(f"{cls.name}({written})", "", FOLDER, catalog)) == cls()


def test_annotations_as_text_and_default_factories():
    fields = [("powers", "tuple[int, ...]", field(default_factory=lambda: (1, 2)))]
    (description,) = describe_options(make_dataclass("Moments", fields, frozen=True))
    assert (description.type, description.default) == ("a list of whole numbers", "[1, 2]")


@pytest.mark.parametrize("annotation", [dict, list[int], tuple[int, int], Literal[1], int | set])
def test_a_type_that_no_spec_can_write(annotation):
    with pytest.raises(TypeError, match="option 'x': a spec cannot write"):
        options_of(make_dataclass("Odd", [("x", annotation)], frozen=True))
