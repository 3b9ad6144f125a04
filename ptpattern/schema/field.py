"""What is known of one column."""

from typing import Literal, NamedTuple

from ptpattern.errors import option

Role = Literal["number", "symbol", "date", "image", "sound", "text", "identifier", "ignored"]
Matching = Literal["", "cased", "caseless"]  # exactly, or else but for a final dot and perhaps the case
MEDIA = ("image", "sound", "text")  # the roles whose cells an encoder turns into vectors


class Field(NamedTuple):
    """The description of one column, without its cells: its name, its role, and what training saw in it."""

    name: str
    role: Role
    why: str = ""  # it is left out
    format: str = ""  # of its dates, or the mark between its thousands
    symbols: tuple[str, ...] = ()  # its categories, in the order of their codes
    low: float | None = None
    high: float | None = None
    gaps: float | None = None  # the share of its cells that were missing
    unit: str = ""  # or currency, that its numbers are written with
    matching: Matching = ""  # how a cell finds its category
    novelty: float | None = None  # the most that is to be expected, as a share of later rows, of unseen categories

    @property
    def used(self) -> bool:
        return self.role not in ("identifier", "ignored")

    @classmethod
    def dropped(cls, name: str) -> "Field":
        return cls(name, "ignored", f"{option('drop')} names it")
