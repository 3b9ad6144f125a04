"""Cells in which a spreadsheet's formula has failed, such as #DIV/0!. They count as missing values."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from ptpattern.errors import listing, note
from ptpattern.schema.cells import Column, factorized, is_text, matches, text_of
from ptpattern.schema.field import Field

# Excel's errors in English, German, French and Spanish, and then those of LibreOffice and Google Sheets.
ERROR = (
    r"#[¡¿]?(?:DIV/0|VALUE|REF|NAME|NUM|NULL|SPILL|CALC|FIELD|WERT|BEZUG|ZAHL|VALEUR|NOMBRE|NOM|NUL|VALOR|NULO)[!?]"
    r"|#(?:N/A|NV|N/D)|Err:5\d\d|#ERROR!"
)


def without_errors(columns: Sequence[Column], fields: Mapping[str, Field]) -> list[Column]:
    """Return the columns with their error cells made missing, and tell the user in a note.

    An error that was a category in training stays a category.
    """
    found = {column.name: _errors_in(column, fields.get(column.name)) for column in columns}
    names = [name for name, errors in found.items() if errors]
    if names:
        errors = sorted({error.strip() for name in names for error in found[name]})
        note(f"spreadsheet errors ({listing(errors, 3)}) count as missing values in {listing(names, 5)}.")
    return [_blanked(column, found[column.name]) if found[column.name] else column for column in columns]


def _errors_in(column: Column, field: Field | None) -> list[str]:
    values = column.values
    is_coded_text = pa.types.is_dictionary(values.type) and pa.types.is_string(values.type.value_type)
    has_words = is_text(values) and ((field and field.role == "symbol") or column.floats is None)
    if (field and not field.used) or not (is_coded_text or has_words):
        return []
    distinct = column.coded.dictionary
    # Most columns have no errors, which this simple pattern shows far more cheaply than the full one.
    if not matches(distinct, "(?s).*(#|Err:).*").any():
        return []
    errors = distinct.filter(pa.array(matches(text_of(distinct), ERROR))).to_pylist()
    return [error for error in errors if not field or error.strip() not in field.symbols]


def _blanked(column: Column, errors: list[str]) -> Column:
    distinct, positions = factorized(column.coded)
    text = pc.if_else(pc.is_in(distinct, pa.array(errors, distinct.type)), None, distinct).take(positions)
    return replace(column, values=text if is_text(column.values) else text.dictionary_encode())
