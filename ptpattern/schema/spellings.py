"""One category in several spellings: as people type it, and as a spreadsheet saves it again, 007 as 7 or true as 1."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from functools import cached_property

from ptpattern.data.columns import DECIMAL
from ptpattern.schema.field import Matching

_TRUTH = {"true": "1", "false": "0"}
# A duration such as 27:05:00. A workbook gives it in seconds, so it is compared by its seconds.
_TIME = re.compile(r"(?:(\d+) days?, )?(\d+):(\d\d):(\d\d(?:\.\d+)?)")

_COMMON_SHARE = 0.1  # A spelling with this share of the commonest spelling's count is not a typing mistake.


def spelling_key(text: str, matching: Matching) -> str:
    """Return the form in which spellings are compared, which is the text itself if `matching` is "".

    Otherwise full-width letters, extra spaces and a final dot do not count, and with "caseless" nor does the case.
    """
    if not matching:
        return text
    plain = " ".join(unicodedata.normalize("NFKC", text).split())
    plain = plain.removesuffix(".").rstrip() or plain
    return plain.casefold() if matching == "caseless" else plain


def merged(counts: Counter[str]) -> tuple[Counter[str], Matching]:
    """Count a column's categories under their commonest spellings, and say how cells are matched to those.

    >>> merged(Counter({"White": 5, "white.": 4, "Black": 2})), merged(Counter({"a": 5, "A": 4, "A.": 1}))
    ((Counter({'White': 9, 'Black': 2}), 'caseless'), (Counter({'A': 5, 'a': 5}), 'cased'))
    """
    cased = _by_key(counts, "cased")
    caseless = _by_key(Counter({each.most_common()[0][0]: each.total() for each in cased}), "caseless")
    matching: Matching = "cased" if _case_has_meaning(caseless) else "caseless"
    groups = cased if matching == "cased" else caseless
    return Counter({spellings.most_common()[0][0]: spellings.total() for spellings in groups}), matching


def _by_key(counts: Counter[str], matching: Matching) -> list[Counter[str]]:
    """Group the spellings that have the same `spelling_key`, with their counts."""
    groups: dict[str, Counter[str]] = defaultdict(Counter)
    for text in sorted(counts):
        groups[spelling_key(text, matching)][text] = counts[text]
    return [groups[key] for key in sorted(groups)]


def _case_has_meaning(groups: list[Counter[str]]) -> bool:
    """Say whether upper and lower case tell a column's categories apart.

    They do in a column of codes, such as a and A, mW and MW, or AaBb and aaBB, if both spellings are common.
    """
    common = [[text for text, n in each.items() if n >= max(2, _COMMON_SHARE * max(each.values()))] for each in groups]
    rivals = [spellings for spellings in common if len(spellings) > 1]
    if not rivals:
        return False

    def is_irregular(text: str) -> bool:
        return text not in (text.lower(), text.upper(), text.title(), text.capitalize())

    is_code = [not re.search(r"[^\W\d]{3}", text) or bool(re.fullmatch(r"\w*\d\w*", text)) for text, *_ in rivals]
    has_words = any(re.fullmatch(r"(?i)yes|non?|nein|s[ií]m?|ok", text) for each in groups for text in each)
    return (all(is_code) and not has_words) or any(sum(map(is_irregular, spellings)) > 1 for spellings in rivals)


class Spellings:
    """A column's categories, among which a cell is looked up however it is spelt.

    >>> known = Spellings(["007", "042", "42", "true"])
    >>> known.find("7"), known.find("1"), known.find("42"), known.find("42.0"), known.find("0042")
    (0, 3, 2, 2, -1)
    """

    def __init__(self, categories: Sequence[str], matching: Matching = "") -> None:
        self.categories = categories
        self.matching = matching
        self.exact = {category.removesuffix(".0"): code for code, category in enumerate(categories)}
        self.exact |= {spelling_key(category, matching): code for code, category in enumerate(categories)}
        self.exact |= {category: code for code, category in enumerate(categories)}

    @cached_property
    def _by_value(self) -> dict[Decimal | str, list[int]]:
        codes = defaultdict(list)
        for code, category in enumerate(self.categories):
            codes[_value(spelling_key(category, self.matching))].append(code)
        return codes

    def find(self, text: str) -> int:
        """Return the position of the category with this spelling, or else of the only one of equal value, or -1."""
        code = self.exact.get(text, self.exact.get(text.removesuffix(".0")))
        if code is not None:
            return code
        key = spelling_key(text, self.matching)
        code = self.exact.get(key)
        if code is not None:
            return code
        alike = self._by_value.get(_value(key), [])
        return alike[0] if len(alike) == 1 else -1


def _value(text: str) -> Decimal | str:
    """Return the number that a text stands for, as 007, true and 0:01:30 do, or else the text itself."""
    time = _TIME.fullmatch(text)
    if time:
        days, hours, minutes, seconds = (Decimal(part or 0) for part in time.groups())
        return ((24 * days + hours) * 60 + minutes) * 60 + seconds
    numeral = _TRUTH.get(text.lower(), text)
    may_be_thousands = numeral[-4:-3] == ","
    try:
        return Decimal(numeral.replace(",", ".")) if DECIMAL.fullmatch(numeral) and not may_be_thousands else text
    except InvalidOperation:  # a code such as 1E99999999999999999999
        return text
