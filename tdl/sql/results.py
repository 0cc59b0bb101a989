"""The rows that answer a SELECT, as CSV or as a DataFrame."""

import csv
import io
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tdl.arrays import HUGE
from tdl.schema import dates
from tdl.schema.columns import Column, spell
from tdl.schema.notation import guard
from tdl.sql.expressions import Expression, Values, is_null

if TYPE_CHECKING:
    import pandas as pd


class Field(NamedTuple):
    """A column of the result: the values of an `item`, which is `measured` if it is no key."""

    name: str
    item: Expression
    values: Values
    measured: bool

    def texts(self) -> list[str]:
        """NULL is empty, and a label cannot be taken for a spreadsheet's formula."""
        kind, pairs = self.item.kind, zip(self.values.tolist(), is_null(self.values), strict=True)
        show: Any = guard if kind == "text" else lambda x: f"{x + 0.0:.15g}"
        if kind == "boolean":
            show = lambda x: spell(bool(x))  # noqa: E731
        elif kind in ("date", "datetime"):
            show = Column("", kind, zone=self.item.zone, decimals=0).format
        return ["" if null else show(value) for value, null in pairs]

    def array(self) -> Any:
        """Whole keys are integers. Those and booleans have pandas's own types if any is NULL."""
        import pandas as pd

        values, nulls, kind = self.values, is_null(self.values), self.item.kind
        if self.item.dated:
            seconds = np.rint(dates.showable(values, self.item.zone) * dates.DAY_SECONDS)
            moments = pd.DatetimeIndex(seconds.astype("datetime64[s]")).as_unit("us")
            zone = self.item.zone
            return moments.tz_localize("UTC").tz_convert(dates.time_zone(zone)) if zone else moments
        if kind == "boolean":
            return pd.array(values, "boolean") if nulls.any() else values == 1
        if kind == "number" and not self.measured:
            present = values[~nulls]
            if ((present % 1 == 0) & (np.abs(present) < HUGE)).all():
                return pd.array(values, "Int64") if nulls.any() else values.astype(np.int64)
        return values


@dataclass(frozen=True)
class Rows:
    fields: list[Field]

    def csv(self) -> str:
        """With a header."""
        writer = csv.writer(text := io.StringIO(), lineterminator="\n")
        writer.writerow(guard(field.name) for field in self.fields)
        writer.writerows(zip(*(field.texts() for field in self.fields), strict=True))
        return text.getvalue()

    def frame(self) -> "pd.DataFrame":
        import pandas as pd

        arrays = {field.name: field.array() for field in self.fields}
        if len(arrays) == len(self.fields):
            return pd.DataFrame(arrays, copy=False)
        frame = pd.DataFrame(dict(enumerate(field.array() for field in self.fields)))
        return frame.set_axis([field.name for field in self.fields], axis=1)
