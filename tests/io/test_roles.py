"""What each column of a file is taken for, in training and in the files that follow it."""

import pickle

import pytest
import torch

from ptpattern.errors import Caution, InputError, Note
from ptpattern.io import bundled, infer_schema, load_table, read_table
from ptpattern.schema import ReadOptions, Schema

TRAIN = "id,age,kind,w,site,tree,doors,note\n" + "".join(
    f"{i + 5:03d},{20 + i % 7},{'ab'[i % 2]},{i % 3},s{i % 4},{['oak', 'elm'][i % 2]},{['2', '4', 'more'][i % 3]},\n"
    for i in range(30)
)
READING = ReadOptions("kind", weight="w", group="site")


@pytest.fixture
def table(saved):
    return load_table(saved(TRAIN), READING)


def test_the_parts_of_a_table_are_set_apart(table):
    schema, part = infer_schema([table], ReadOptions()), table.take([4, 1])

    assert schema.columns.names == ("age", "tree", "doors")
    assert schema.columns.symbols == ((), ("elm", "oak"), ("2", "4", "more"))
    assert schema.ignored == {"id": "it numbers the rows", "note": "it is empty"}
    assert (part.X["id"].tolist(), part.y.tolist(), part.lines.tolist()) == (["009", "006"], ["a", "b"], [6, 3])
    assert (part.weight.tolist(), part.groups.tolist()) == ([1, 1], ["s0", "s1"])


def test_a_fold_gets_the_roles_of_the_whole_file(saved):
    X, _ = read_table(saved(TRAIN.replace("id,", "n,", 1)), "kind", drop=["w", "site"])
    schema = Schema.infer(pickle.loads(pickle.dumps(X.iloc[[0, 3, 9]])))

    assert (schema.columns.names, schema.identifiers) == (("age", "tree", "doors"), ["n"])
    assert X.attrs == {}


def test_options_overrule_by_name_or_by_position_in_the_file(saved):
    options = {"keep": ["ID"], "drop": ["5", "w", "site"], "symbolic": ["age"]}
    read = ReadOptions("kind", **options)

    by_command = infer_schema([load_table(saved(TRAIN), read)], read).columns
    in_python = Schema.infer(read_table(saved(TRAIN), "kind", **options)[0]).columns

    assert by_command == in_python
    assert (in_python.names, in_python.symbolic) == (("id", "age", "doors"), [1, 2])


def test_a_position_given_with_a_frame_counts_in_that_frame(saved):
    X, _ = read_table(saved("class,a,b,c\nx,1.5,2.5,3.5\ny,2.5,0.5,1.5\n"))

    with pytest.warns(Note, match="count in X, and not in a file, so they are 'c'"):
        assert Schema.infer(X[["c", "a", "b"]], drop=[0]).columns.names == ("a", "b")


def test_a_column_that_reading_left_out_can_still_be_kept(saved):
    X, _ = read_table(saved(TRAIN), "kind", drop=["w", "site"])

    assert Schema.infer(X, keep=["id"]).columns.names == ("id", "age", "tree", "doors")


def test_a_dropped_column_is_gone_for_good(saved):
    X, _ = read_table(saved(TRAIN), "kind", drop=["w", "SITE", "tree"])

    assert list(X) == list(X.convert_dtypes()) == ["id", "age", "doors", "note"]


@pytest.mark.parametrize(("role", "argument"), [("weight", "sample_weight"), ("group", "groups"), ("time", "time")])
def test_a_column_that_read_table_could_not_return_is_refused_with_the_way_to_use_it(saved, role, argument):
    with pytest.raises(InputError, match=rf"{argument}=X.pop\('w'\)"):
        read_table(saved(TRAIN), "kind", **{role: "w"})


def test_the_weights_of_an_arff_file_are_not_lost_in_silence(saved):
    with pytest.warns(Caution, match="weights, which read_table cannot return"):
        read_table(saved("@relation r\n@attribute a numeric\n@attribute class {x,y}\n@data\n1,x,{2}\n2,y\n"))


def test_a_code_for_a_gap_spares_the_label(saved):
    table = load_table(saved("x,class\n0.0,0\n2,1\n"), ReadOptions(missing=["0"]))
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
    schema = infer_schema([table], ReadOptions())
    new = load_table(saved(text, "new.csv"), READING.for_new_files(), labelled=False, like=schema)
    assert schema.encode(new.X).tolist() == [[21, 1, 1]]


def test_a_headerless_file_follows_a_headerless_one_with_or_without_its_label(saved):
    schema = Schema.infer(read_table(saved("a,1,2\nb,3,4\na,5,6\n"), "0")[0])
    for text in ["b,3,5\n", "3,5\n"]:
        new = load_table(saved(text), ReadOptions("0"), labelled=False, like=schema)
        assert torch.equal(schema.encode(new.X), torch.tensor([[3.0, 5.0]], dtype=torch.float64, device="cpu"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("age,doors,kind\n21,4,a\n", "missing the column 'tree'"),
        ("age,tree,doors\n21,oak,4\n", "no label column 'kind'"),
        ("age,tree,doors,kind\nold,oak,4,a\n", r"line 2, column 'age': 'old' is not a number.*missing\.$"),
    ],
)
def test_a_test_file_that_does_not_fit_is_refused(text, message, table, saved):
    with pytest.raises(InputError, match=message):
        load_table(saved(text), READING, like=infer_schema([table], ReadOptions()))


def test_without_labels_every_row_and_column_stays(saved):
    table = load_table(saved("x,class\n1,\n2,b\n"), labelled=False)
    assert (table.X.shape, table.y) == ((2, 2), None)


def test_bundled_data_has_named_classes():
    assert bundled("iris").y.value_counts().to_dict() == {"setosa": 50, "versicolor": 50, "virginica": 50}
