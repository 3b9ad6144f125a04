"""What is known of one column."""

from typing import Literal, NamedTuple

from ptpattern.errors import option

# A "symbol" column holds categories.
Role = Literal["number", "symbol", "date", "image", "sound", "text", "identifier", "ignored"]
# How a cell is matched to a category: exactly (""), ignoring a final dot ("cased"), or ignoring that and the letter
# case ("caseless"). See `spelling_key`.
Matching = Literal["", "cased", "caseless"]
MEDIA = ("image", "sound", "text")  # the roles whose cells an encoder turns into vectors


class Field(NamedTuple):
    """The description of one column, without its cells: its name, its role, and what training saw in it."""

    name: str
    role: Role
    why: str = ""  # the reason why the column is left out, if it is
    format: str = ""  # the format of its dates, or the thousands mark of its numbers
    symbols: tuple[str, ...] = ()  # its categories, in the order of their codes
    low: float | None = None  # `low` and `high` are its range in training; for dates, in days since 1970
    high: float | None = None
    gaps: float | None = None  # the share of its values that were missing in training
    unit: str = ""  # the unit or currency that its numbers are written with
    matching: Matching = ""  # how a cell finds its category
    novelty: float | None = None  # an upper bound on the expected share of later rows with an unseen category

    @property
    def used(self) -> bool:
        return self.role not in ("identifier", "ignored")

    @classmethod
    def dropped(cls, name: str) -> "Field":
        """Return the field of a column that the option `drop` names."""
        return cls(name, "ignored", f"{option('drop')} names it")
