import csv

import pandas as pd
import pytest

from ptpattern.io import write_table

RISKY = ["=1+1", "@SUM(A1)", "+A1", "-2+3", " =1", "\tx"]
HARMLESS = ["-1", "+1", "+", "-", "-1.5e3", "007", "a=b", "NA", "é,\n"]


def blocks():
    return [pd.DataFrame({"=name": pd.Categorical(texts), "p": -0.5}) for texts in (RISKY, HARMLESS)]


def test_csv_cannot_start_a_formula(tmp_path):
    write_table(blocks(), tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(encoding="utf-8", newline="") as file:
        names, numbers = zip(*csv.reader(file), strict=True)

    assert list(names) == ["'=name", *(f"'{text}" for text in RISKY), *HARMLESS]
    assert set(numbers) == {"p", "-0.5"}


def test_parquet_keeps_all_text(tmp_path):
    write_table(blocks(), tmp_path / "t.parquet")
    assert pd.read_parquet(tmp_path / "t.parquet")["=name"].tolist() == RISKY + HARMLESS


def test_without_a_path_the_table_is_printed(capsys):
    write_table([pd.DataFrame({"id": ["007", None], "p": [0.25, 1]})], None)
    assert capsys.readouterr().out == "id,p\n007,0.25\n,1.0\n"


def test_a_failure_leaves_the_earlier_file(saved):
    def failing():
        yield from blocks()
        raise RuntimeError

    path = saved("earlier")
    with pytest.raises(RuntimeError):
        write_table(failing(), path)
    assert path.read_text() == "earlier"
