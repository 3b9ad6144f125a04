"""What each column of a file is taken for, in training and in the files that follow it."""

import pytest
import torch

from ptpattern.data import Reading, Schema, bundled, load_table
from ptpattern.errors import InputError

TRAIN = "id,age,kind,w,site,tree,doors,note\n" + "".join(
    f"{i + 5:03d},{20 + i % 7},{'ab'[i % 2]},{i % 3},s{i % 4},{['oak', 'elm'][i % 2]},{['2', '4', 'more'][i % 3]},\n"
    for i in range(30)
)
READING = Reading("kind", weight="w", group="site")


@pytest.fixture
def table(saved):
    return load_table(saved(TRAIN), READING)


def test_the_parts_of_a_table_are_set_apart(table):
    schema, part = Schema.infer(table.X), table.take([4, 1])

    assert schema.columns.names == ("age", "tree", "doors")
    assert schema.columns.symbols == ((), ("elm", "oak"), ("2", "4", "more"))
    assert schema.ignored == {"id": "it numbers the rows", "note": "it is empty"}
    assert (part.X["id"].tolist(), part.y.tolist(), part.lines.tolist()) == (["009", "006"], ["a", "b"], [6, 3])
    assert (part.weight.tolist(), part.groups.tolist()) == ([1, 1], ["s0", "s1"])


def test_a_fold_gets_the_roles_of_the_whole_file(table):
    assert Schema.infer(table.X.iloc[[0, 3, 9]]).columns.names == ("age", "tree", "doors")


@pytest.mark.parametrize("again", [False, True])
def test_options_overrule_by_name_or_by_position_in_the_file(again, saved):
    options = {"keep": ["ID"], "drop": ["5", "w", "site"], "symbolic": ["age"]}
    X = load_table(saved(TRAIN), Reading("kind", **options)).X

    columns = Schema.infer(X, **options if again else {}).columns

    assert (columns.names, columns.symbolic) == (("id", "age", "doors"), [1, 2])


def test_a_code_for_a_gap_spares_the_label(saved):
    table = load_table(saved("x,class\n0.0,0\n2,1\n"), Reading(missing=["0"]))
    assert (table.X["x"].isna().tolist(), table.y.tolist()) == ([True, False], ["0", "1"])


@pytest.mark.parametrize(
    "text",
    [
        "DOORS,extra,Tree,Age\n4,x,oak,21\n",
        "id,age,kind,w,site,tree,doors,note\n007,21,,,,oak,4.0,\n",
        "007,21,a,1,s0,oak,4,\n",
        "007,21,1,s0,oak,4,\n",
        "007,21,oak,4,\n",
    ],
)
def test_a_new_file_is_matched_to_training(text, table, saved):
    schema = Schema.infer(table.X)
    new = load_table(saved(text, "new.csv"), READING.for_new_files(), labelled=False, like=schema)
    assert schema.encode(new.X).tolist() == [[21, 1, 1]]


def test_a_headerless_file_follows_a_headerless_one_with_or_without_its_label(saved):
    schema = Schema.infer(load_table(saved("a,1,2\nb,3,4\na,5,6\n"), Reading("0")).X)
    for text in ["b,3,5\n", "3,5\n"]:
        new = load_table(saved(text), Reading("0"), labelled=False, like=schema)
        assert torch.equal(schema.encode(new.X), torch.tensor([[3.0, 5.0]], dtype=torch.float64, device="cpu"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("age,doors,kind\n21,4,a\n", "missing the column 'tree'"),
        ("age,tree,doors\n21,oak,4\n", "no label column 'kind'"),
        ("age,tree,doors,kind\nold,oak,4,a\n", r"line 2, column 'age': 'old' is not a number.*gap\.$"),
    ],
)
def test_a_test_file_that_does_not_fit_is_refused(text, message, table, saved):
    with pytest.raises(InputError, match=message):
        load_table(saved(text), READING, like=Schema.infer(table.X))


def test_without_labels_every_row_and_column_stays(saved):
    table = load_table(saved("x,class\n1,\n2,b\n"), labelled=False)
    assert (table.X.shape, table.y) == ((2, 2), None)


def test_bundled_data_has_named_classes():
    assert bundled("iris").y.value_counts().to_dict() == {"setosa": 50, "versicolor": 50, "virginica": 50}
