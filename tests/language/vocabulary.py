"""A small vocabulary, so that the language is tested apart from the built-in plugins."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from tdl.language.catalog import Catalog
from tdl.language.checker import Vocabulary, check_spec
from tdl.options import ByteSize, ColumnName, option

FOLDER = Path("/specs")
SIZE = option(8192, doc="The file's size.", least=256)


@dataclass(frozen=True)
class Table:
    name: ClassVar[str] = "table"
    path: Path
    weights: ColumnName | None = None
    sheet: str | int | None = None


@dataclass(frozen=True)
class Real:
    name: ClassVar[str] = "real"
    min: float | None = None
    max: float | None = None


@dataclass(frozen=True)
class Category:
    name: ClassVar[str] = "category"
    levels: tuple[str | int | float | bool, ...] = ()


@dataclass(frozen=True)
class Boxes:
    name: ClassVar[str] = "boxes"
    aliases: ClassVar[tuple[str, ...]] = ("ranges",)
    count: int | Literal["all"] | None = option(None, doc="How many.", least=0)
    columns: range = option(range(1, 5), doc="Columns in each.", least=1)
    on: tuple[ColumnName, ...] = option((), doc="Which columns.")
    over: tuple[tuple[ColumnName, ...], ...] | None = option(None, doc="Groups.")
    through: Literal["rows", "gaussian"] = option("rows", doc="Where.")


@dataclass(frozen=True)
class Mixture:
    name: ClassVar[str] = "mixture"
    width: float | Literal["auto"] = option("auto", doc="The width.", above=0, most=100)
    size: ByteSize = SIZE
    components: int | None = None
    standardize: bool = True

    def __post_init__(self):
        if self.components and self.components * 100 > self.size:
            raise ValueError(f"{self.components} components do not fit the size")


@dataclass(frozen=True)
class Abs:
    name: ClassVar[str] = "abs"
    touchstone: str
    epsilon: float = 0.0


@dataclass(frozen=True)
class Nll:
    name: ClassVar[str] = "nll"


VOCABULARY = Vocabulary(
    sources=Catalog("data source", [Table]),
    types=Catalog("column type", [Real, Category]),
    touchstones=Catalog("touchstone class", [Boxes]),
    families=Catalog("model family", [Mixture]),
    terms=Catalog("term", [Abs, Nll]),
)


def check(text):
    return check_spec(text, "s.tdl", FOLDER, VOCABULARY)
