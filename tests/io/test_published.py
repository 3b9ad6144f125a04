"""Files exactly as people download them."""

import json
from pathlib import Path

import pytest

from ptpattern.errors import InputError
from ptpattern.io import infer_schema, load_table
from ptpattern.schema import Labels, ReadOptions

FOLDER = Path(__file__).parents[3] / "shared" / "data" / "as_published"
EXPECTED = json.loads((FOLDER / "expected.json").read_text()) if FOLDER.exists() else []

pytestmark = pytest.mark.skipif(not EXPECTED, reason="the public data sets are not beside the repository")


@pytest.mark.parametrize("expected", EXPECTED, ids=[each["file"] for each in EXPECTED])
def test_a_published_file_needs_only_its_label_named(expected):
    table = load_table(FOLDER / expected["file"], ReadOptions(target=str(expected["label"])))
    schema = infer_schema([table], ReadOptions())
    names, gaps = schema.columns.names, schema.encode(table.X).isnan().sum(0).tolist()

    assert table.y.value_counts().to_dict() == expected["class_counts"]
    assert [names[i] for i in schema.columns.numbers] == [str(name) for name in expected["numeric"]]
    assert [names[i] for i in schema.columns.symbolic] == [str(name) for name in expected["categorical"]]
    assert schema.identifiers == [name or "Unnamed: 0" for name in expected["identifiers"]]
    assert {name: count for name, count in zip(names, gaps, strict=True) if count} == expected["missing"]


def test_adult_test_asks_for_one_option_that_works():
    train = load_table(FOLDER / "adult.data", ReadOptions(target=14))
    schema, labels = infer_schema([train], ReadOptions()), Labels.of(train.y)
    with pytest.raises(InputError, match=r"rename=\[\('<=50K.', '<=50K'\), \('>50K.', '>50K'\)\]"):
        labels.match(load_table(FOLDER / "adult.test", ReadOptions(target=14), like=schema).y, "adult.test")

    test = load_table(
        FOLDER / "adult.test", ReadOptions(14, rename=[["<=50K.", "<=50K"], [">50K.", ">50K"]]), like=schema
    )

    assert labels.match(test.y, "adult.test").bincount().tolist() == [1519, 481]
