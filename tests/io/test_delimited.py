"""Text as people save it gives the table that they meant."""

import csv
import gzip
import io
import random
import unicodedata

import numpy as np
import pandas as pd
import pytest

import ptpattern as pp
from ptpattern.io import load_table, stream_table
from ptpattern.io.formats import delimited, text as plain_text
from tests.io.recorder import RECORDING

CLEAN = "size,city,n,class\n1.5,Zürich,3,a\n-2.25,São Paulo,4,b\n30,Zürich,,a\n4.75,São Paulo,6,b\n"
VALUES = {"size": [1.5, -2.25, 30, 4.75], "city": ["Zürich", "São Paulo"] * 2, "n": [3, 4, None, 6]}
FORMS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": CLEAN.encode("cp1252"),
    "decomposed": unicodedata.normalize("NFD", CLEAN),
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in data": CLEAN.replace(",a\n", ",a,\n").replace(",b\n", ",b,\n"),
    "spaces": CLEAN.replace(",", " , "),
    "spaces round quotes": CLEAN.replace("São Paulo", ' "São Paulo" '),
    "title": "Survey of 2024, second round\n\n" + CLEAN,
    "padded title": "Survey,,,\nExported,2024-01-02,,\n,,,\n" + CLEAN,
    "comments": '# made by "us, with care, at home, today\n# more\n' + CLEAN,
    "commented header": "# " + CLEAN,
    "group names": "Shape,,Other,Result\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "bars": CLEAN.replace(",", "|"),
    "words for a missing value": CLEAN.replace(",,", ",NA,"),
    "minus sign": CLEAN.replace("-", "−"),
}


def plain(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


@pytest.mark.parametrize("form", FORMS)
def test_a_file_reads_as_the_clean_one(form, saved):
    X, y = pp.read_table(saved(FORMS[form]))

    assert plain(X) == VALUES
    assert y.tolist() == ["a", "b", "a", "b"]


def test_gzip_is_unpacked(saved):
    assert plain(pp.read_table(saved(gzip.compress(CLEAN.encode()), "t.CSV.gz"))[0]) == VALUES


def test_windows_letters_far_down_a_file_are_read(saved):
    _, y = pp.read_table(saved(("x,class\n" + "1.5,plain\n" * 20_000 + "2.5,café\n").encode("cp1252")))
    assert y.iloc[-1] == "café"


def test_windows_letters_beyond_the_search_ask_for_the_encoding(saved, monkeypatch):
    monkeypatch.setattr(plain_text, "SEARCHED", 1)
    with pytest.raises(pp.InputError, match=r"or pass its encoding"):
        pp.read_table(saved(("x,class\n" + "1.5,plain\n" * 20_000 + "2.5,café\n").encode("cp1252")))


def test_another_encoding_is_named(saved):
    assert pp.read_table(saved("x,class\n1,да\n2,нет\n".encode("cp1251")), encoding="cp1251")[1].tolist() == [
        "да",
        "нет",
    ]


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("1,2,a\n3,4,b\n5,6,a\n", ["0", "1"], 3),
        ("1,,,a\n3,4,5,b\n5,6,7,a\n5,6,7,a\n", ["0", "1", "2"], 4),
        ("1,2,rare\n3,4,b\n5,6,b\n", ["0", "1"], 3),
        ("x,s,p\nx,y,e\nb,s,e\nx,y,p\n", ["0", "1"], 4),
        ("cap,skin,eat\nx,y,e\nb,s,e\nx,y,p\n", ["cap", "skin"], 3),
        ("0,1,2\n0.5,0.1,1\n0.7,0.2,0\n", ["0", "1"], 2),
        ("400,410,class\n0.5,0.1,1\n0.7,0.2,0\n", ["400", "410"], 2),
        ("400,410,420,430,440,kind\n.5,.1,.3,.2,.1,a\n0.7,0.2,0.3,0.1,0.5,b\n", ["400", "410", "420", "430", "440"], 2),
        ("#,hp,kind\n1,45,a\n2,60,b\n", ["#", "hp"], 2),
        ("a,a,class\n1,2,x\n3,4,y\n", ["a", "a.1"], 2),
        ("a b class\nr1 1 2 x\nr2 3 4 y\n", ["Unnamed: 0", "a", "b"], 2),
        ("1,5;2,5;a\n3,5;4,5;b\n", ["0", "1"], 2),
        ("s t class\na,b 1 x\nc,d,e 2 y\nf,g 3 y\n", ["s", "t"], 3),
    ],
)
def test_a_header_is_told_from_data(text, names, rows, saved):
    X, _ = pp.read_table(saved(text))
    assert (list(X), len(X)) == (names, rows)


def test_the_header_option_overrules(saved):
    assert list(pp.read_table(saved("10,20,30\n1,2,3\n4,5,6\n"), header=True)[0]) == ["10", "20"]
    assert list(pp.read_table(saved("a,b,c\nd,e,f\n1,2,3\n4,5,6\n"), header=2)[0]) == ["d", "e"]
    assert len(pp.read_table(saved("a,b\nc,d\ne,f\n"), header=False)[0]) == 3


def test_lines_count_blank_lines_and_breaks_inside_cells(saved, train, predict):
    path = saved('x,class\n1,"a\nb"\n\n2,c\n3,c\n')
    train(path)

    predict(path, "sort_by=risk")

    assert pd.read_csv("out.csv")["line"].tolist() == [2, 5, 6]


def test_rows_without_a_label_are_counted(saved, run):
    path = saved("x,class\n0,None\n1,\n2,NA\n3,?\n4,null\n5,01\n6,1\n")
    with pytest.warns(pp.Note, match="2 rows have no label"):
        X, y = pp.read_table(path, "class")

    assert y.tolist() == ["None", "NA", "null", "01", "1"]
    assert X["x"].tolist() == [0, 2, 4, 5, 6]
    assert run(*RECORDING, "data.path=t.csv").result()["data"]["unlabelled"] == 2


def random_file(seed):
    """Return the bytes of a random table in a random dialect, with its features and labels."""
    rng = random.Random(seed)
    sep = rng.choice(",;\t| ")
    rows = rng.randint(6, 300)
    words = ["oak", "élan", "a,b", "x;y", 'say "hi"', "p|q", "two words", "NA", "£"]
    columns = {
        f"c{i}": [rng.choice([round(rng.gauss(0, 50), 2), rng.gauss(0, 1e-6)]) for _ in range(rows)]
        if i == 0 or rng.random() < 0.6
        else rng.choices(rng.sample(words, 3), k=rows)
        for i in range(rng.randint(1, 6))
    }
    for column in list(columns.values())[1:] if sep != " " else ():
        column[rng.randrange(rows)] = None
    labels = rng.choices(["yes", "no", "two\nlines", "-1"], k=rows)
    comma = sep == ";" and rng.random() < 0.5
    text = io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(text, delimiter=sep, quoting=quoting, lineterminator=rng.choice(["\n", "\r\n"]))
    text.write(rng.choice(["", "", "# a comment\n", "Results\n\n"]))
    writer.writerow([*columns, "class"])
    for row in zip(*columns.values(), labels, strict=True):
        writer.writerow([str(cell).replace(".", ",") if comma and isinstance(cell, float) else cell for cell in row])
        if rng.random() < 0.01:
            text.write("\n")
    return text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])), columns, labels


@pytest.mark.parametrize("seed", range(100))
def test_a_random_table_in_a_random_dialect_is_read_back_whole(seed, saved, monkeypatch):
    monkeypatch.setattr(delimited, "PIECE", 1)
    monkeypatch.setattr(delimited, "PIECE_PER_COLUMN", 40)
    content, columns, labels = random_file(seed)

    X, y = pp.read_table(saved(content))

    assert plain(X) == columns
    assert y.tolist() == labels


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_blocks_add_up_to_the_whole_file(name, tmp_path):
    rows = np.arange(300)
    frame = pd.DataFrame({"x": rows / 7, "tree": np.where(rows < 200, "oak", "elm")})
    frame["late"] = pd.Series("wet", rows).where(rows > 150)
    frame["class"] = pd.Series(rows % 2).astype("string").where((rows > 50) & (rows < 250))
    path = tmp_path / name
    frame.to_csv(path, index=False) if name == "t.csv" else frame.to_parquet(path)

    whole = load_table(path)
    blocks = list(stream_table(path, rows=25))

    assert all(0 < len(block) <= 25 for block in blocks)
    assert plain(pd.concat([block.X.astype(object) for block in blocks])) == plain(whole.X)
    assert np.concatenate([block.lines for block in blocks]).tolist() == whole.lines.tolist()
    assert sum(block.unlabelled for block in blocks) == whole.unlabelled == 101


def test_a_stream_yields_rows_before_it_has_read_the_end(saved, monkeypatch):
    monkeypatch.setattr(delimited, "PIECE", 10_000)
    blocks = stream_table(saved("x,class\n" + "1.5,a\n" * 60_000 + "1,2,3\n"), rows=10_000)

    assert len(next(blocks)) == 10_000
    with pytest.raises(pp.InputError, match="line 60002"):
        list(blocks)
