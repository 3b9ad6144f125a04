"""Merged cells. A workbook stores their value in the first cell only, but a person sees it in all of them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from ptpattern.data import normalized_name
from ptpattern.io.formats.layout import NUMBER_OR_DATE, Row


class Merge(NamedTuple):
    """A rectangle of merged cells. Lines count from 1, and columns from 0."""

    lines: range
    columns: range


def fill_down(rows: Sequence[Row], merges: Sequence[Merge]) -> None:
    """Repeat each merged value in the rows below it. A row with nothing else is blank, and is not among `rows`."""
    cells = dict(rows)
    for lines, columns in merges:
        if lines[0] not in cells:
            continue
        value = "".join(cells[lines[0]][columns.start : columns.start + 1])
        if value:
            for below in filter(None, map(cells.get, lines[1:])):
                if below[columns.start]:  # pandas writes spans that reach too far
                    break
                below[columns.start] = value


def fill_across(rows: Sequence[Row], merges: Sequence[Merge], named: set[int]) -> None:
    """Repeat each merged value in the `named` columns to its right, unless it is alone in its row, as a footnote is."""
    cells = {row.line: row.cells for row in rows if row.n_filled > 1}
    for lines, columns in (merge for merge in merges if len(merge.columns) > 1):
        for row in filter(None, map(cells.get, lines)):
            for column in named.intersection(columns):
                row[column] = row[columns.start]


def with_joined_header(rows: list[Row], merges: Sequence[Merge], known: set[str]) -> list[Row]:
    """Make one row of a header in which groups stand over names: Leaf over length and width gives 'Leaf length'.

    `known` has the names from training and from the options. If more of the lower names are known than of the joined
    ones, the lower names are used as they are.
    """
    for position, (upper, lower) in enumerate(pairwise(rows[:30])):
        spans = [merge.columns for merge in merges if merge.lines[-1] == upper.line and len(merge.columns) > 1]
        groups = [span for span in spans if span.stop <= len(lower.cells) and all(lower.cells[at] for at in span)]
        starts = {column: span.start for span in groups for column in span if upper.cells[span.start]}
        if not starts or not _are_one_header(upper, lower, set(starts)):
            if upper.n_filled * 2 > max(row.n_filled for row in rows[:30]) and not spans:
                break  # the table has begun
            continue
        above = [upper.cells[starts.get(column, column)] for column in range(len(upper.cells))]
        joined = [" ".join(dict.fromkeys(filter(None, pair))) for pair in zip(above, lower.cells, strict=True)]
        alone = [name or group for group, name in zip(above, lower.cells, strict=True)]
        found_alone, found_joined = (len(known & set(map(normalized_name, names))) for names in (alone, joined))
        header = Row(lower.line, alone if found_alone > found_joined else joined)
        return [*rows[:position], header, *rows[position + 2 :]]
    return rows


def _are_one_header(upper: Row, lower: Row, grouped: set[int]) -> bool:
    """Say whether two rows are one header.

    They are if each column outside the groups has one name in them, and the lower row is no header by itself.
    """
    others = [pair for at, pair in enumerate(zip(upper.cells, lower.cells, strict=True)) if at not in grouped]
    if any(above and below not in ("", above) for above, below in others):
        return False
    names = list(filter(None, lower.cells))
    repeats_names = len(set(names)) < len(names) and not any(map(NUMBER_OR_DATE.fullmatch, names))
    return any(above for above, _ in others) or repeats_names
