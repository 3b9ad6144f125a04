"""Numbers as people write them."""

import math


def counted(number: float, noun: str, plural: str | None = None) -> str:
    """Return a number with its noun, in the singular or the plural.

    >>> counted(1, "row"), counted(1200, "class", "classes")
    ('1 row', '1,200 classes')
    """
    return f"{round(number, 1):,.10g} {noun if number == 1 else plural or noun + 's'}"


def percent(share: float) -> str:
    """Return a share as a percentage with one decimal, or with three if it would otherwise round up to 100."""
    return f"{100 * share:.{1 if share < 0.9995 or share == 1 else 3}f} %"


def number(value: float) -> str:
    """Return a number with four significant digits, or with all its whole digits from 10,000 to 1e12.

    >>> number(3.14159), number(2008.0), number(123456.7), number(1e20)
    ('3.142', '2008', '123,457', '1e+20')
    """
    return f"{value:,.0f}" if 9999 < abs(value) < 1e12 else f"{value:.4g}"


def duration(seconds: float) -> str:
    """Return a time in s, ms or us, with one decimal below 10."""
    if math.isnan(seconds):
        return "-"
    unit, size = next((pair for pair in (("s", 1), ("ms", 1e-3)) if seconds >= pair[1]), ("us", 1e-6))
    return f"{seconds / size:,.{int(seconds / size < 10)}f} {unit}"


def size(count: float) -> str:
    """Return a count of bytes in GB, MB or kB, with one decimal below 10."""
    if math.isnan(count):
        return "-"
    unit, scale = next((pair for pair in (("GB", 1e9), ("MB", 1e6)) if count >= pair[1]), ("kB", 1e3))
    return f"{count / scale:,.{int(count / scale < 10)}f} {unit}"


def first_few(phrases: list[str]) -> str:
    """Join up to four phrases, and say how many more there are."""
    text = ", ".join(phrases[:4])
    if len(phrases) > 4:
        text += f" and {len(phrases) - 4:,} more"
    return text
