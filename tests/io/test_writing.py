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


@pytest.mark.parametrize("name", ["p.csv.gz", "p.CSV.BZ2", "p.tsv.gz", "p.tsv.xz", "p.tsv", "p.txt"])
def test_a_file_is_what_its_name_says(tmp_path, name):
    write_table([pd.DataFrame({"é": ["a,b"], "p": [0.5]})], tmp_path / name)

    assert pd.read_csv(tmp_path / name, sep="\t" if "tsv" in name else ",").to_dict("list") == {
        "é": ["a,b"],
        "p": [0.5],
    }


@pytest.mark.parametrize("name", ["p.csv.zst", "p.csv.zip", "p.parquet.gz", "p.json.gz", "p.feather", "p.html"])
def test_predict_refuses_a_format_that_is_not_written_before_it_reads_anything(run, name):
    assert "tables are written as" in run("predict", "model_path=absent", "data.path=absent", f"output={name}").err
