"""What the reader learnt from a file, carried by the DataFrame to the schema and so into every fold."""

import json
from dataclasses import asdict, dataclass, field
from typing import Self

import pandas as pd

from ptpattern.data.roles import Field


@dataclass(frozen=True)
class Origin:
    order: tuple[str, ...] = ()  # every column of the file, the label too
    fields: dict[str, Field] = field(default_factory=dict)  # the columns whose dtype does not tell all

    def attach(self, frame: pd.DataFrame) -> None:
        # As one text, because pandas copies attrs deeply at every step and writes them to Parquet as JSON.
        frame.attrs["ptpattern"] = json.dumps([self.order, [asdict(each) for each in self.fields.values()]])

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Self:
        order, fields = json.loads(frame.attrs.get("ptpattern", "[[], []]"))
        return cls(tuple(order), {each["name"]: Field(**each | {"symbols": ()}) for each in fields})
