import io
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import ptpattern as pp

TEXTS = ["=1+1", "007", "https://example.org", "<r><t>x</t></r>", "{=A1}", "1e3", "_x000D_"]


@pytest.fixture
def table(run, mixed):
    X, y = mixed
    X = X.assign(id=[f"{number:04d}" for number in range(len(X))], label=y)
    X.to_csv("train.csv", index=False)
    assert run("train", "model=knn", "data.path=train.csv", "output_dir=run", "report=false").status == 0
    X = X.assign(remark=np.resize(TEXTS, len(X)), value=np.arange(len(X)) * 7 % 120)
    X.to_csv("new.csv", index=False)
    return X


@pytest.fixture
def predict(run, table):
    def lines(*options):
        outcome = run("predict", "model_path=run", "data.path=new.csv", *options)
        assert outcome.status == 0, outcome.err
        return outcome.out and pd.read_csv(io.StringIO(outcome.out), dtype={"id": str})

    return lines


def test_a_list_is_the_top_of_all_predictions_with_the_carried_columns(predict, table):
    every, top = predict(), predict("carry=[label,Value]", "sort_by=p_high", "top=9")

    expected = every.sort_values("p_high", ascending=False, kind="stable")[:9]
    assert list(top)[:4] == ["id", "label", "value", "prediction"]
    assert top["id"].tolist() == expected["id"].tolist()
    assert top["value"].tolist() == table["value"][expected.index].tolist()
    assert top["line"].tolist() == (expected.index + 2).tolist()


def test_the_top_is_that_of_all_blocks(predict, table):
    many = pd.concat([table] * 500).assign(value=np.random.default_rng(0).permutation(60_000))
    many.to_csv("new.csv", index=False)

    assert predict("carry=[value]", "sort_by=value", "top=3")["value"].tolist() == [59_999, 59_998, 59_997]


def test_numbers_sort_by_value_and_missing_values_come_last(predict, table):
    assert predict("carry=[value]", "sort_by=value", "ascending=true")["value"].tolist() == list(range(120))
    np.testing.assert_allclose(predict("carry=[b]", "sort_by=b")["b"], table["b"].sort_values(ascending=False))


def test_text_stays_text_in_a_workbook(predict, table):
    predict("decision.reject_cost=0.2", "carry=[remark,a]", "output=list.xlsx")

    header, *rows = openpyxl.load_workbook("list.xlsx").active.iter_rows()
    cells = {title.value: [row[column] for row in rows] for column, title in enumerate(header)}
    assert [cell.value for cell in cells["remark"][:6]] == TEXTS[:6]
    assert pd.read_excel("list.xlsx", engine="calamine", dtype=str)["remark"][6] == TEXTS[6]
    assert [cell.value for cell in cells["id"]] == table["id"].tolist()
    kinds = {name: {cell.data_type for cell in cells[name]} for name in ("id", "remark", "a", "p_low", "rejected")}
    assert kinds == {"id": {"s"}, "remark": {"s"}, "a": {"n"}, "p_low": {"n"}, "rejected": {"b"}}
    assert not any(cell.hyperlink for cell in cells["remark"])


def test_a_cell_that_a_workbook_would_cut_is_refused(run, table):
    table.assign(remark="x" * 40_000)[:2].to_csv("new.csv", index=False)

    outcome = run("predict", "model_path=run", "data.path=new.csv", "carry=[remark]", "output=list.xlsx")

    assert (outcome.status, "32,767" in outcome.err, Path("list.xlsx").exists()) == (2, True, False)


def test_reasons_are_the_strongest_contributions_and_knn_names_its_neighbours(predict, table):
    lines = predict("explain=2", "sort_by=risk", "top=5")

    rows = table.iloc[lines["line"] - 2]
    strongest = pp.load("run").explain(rows).drop(columns="baseline").idxmax(axis=1)
    assert [reason.split()[0] for reason in lines["reason_1"]] == strongest.tolist()
    assert "reason_2" in lines and "reason_3" not in lines
    itself = [f"{line} ({label})" for line, label in zip(lines["line"], rows["label"], strict=True)]
    assert [voters.split(" | ")[0] for voters in lines["neighbours"]] == itself


def test_only_what_speaks_for_the_decision_is_a_reason(predict, table):
    lines = predict("explain=5", "decision.costs={high:{low:9,mid:9}}")

    parts = pp.load("run").with_decision(costs={"high": {"low": 9, "mid": 9}}).explain(table).drop(columns="baseline")
    for reasons, (_, own) in zip(lines.filter(like="reason_").to_numpy(), parts.iterrows(), strict=True):
        expected = own[own >= 0.005].sort_values(ascending=False).index
        assert [reason.split()[0] for reason in reasons if pd.notna(reason)] == list(expected)
    assert lines["reason_5"].isna().any()


def test_the_list_has_no_column_that_reads_as_a_refusal_or_a_probability(run, blobs):
    pd.DataFrame(blobs[0]).add_prefix("x").assign(label=blobs[1] > 0).to_csv("two.csv", index=False)
    run("train", "model=lda", "data.path=two.csv", "output_dir=two", "report=false")

    header = run("predict", "model_path=two", "data.path=two.csv").out.splitlines()[0]

    assert header == "prediction,p_False,p_True,risk,log_likelihood_ratio,log_likelihood_threshold"


def test_the_decision_changes_with_no_refit_or_on_fresh_rows(predict, table):
    saved, X = pp.load("run"), table.drop(columns="label")
    table[::2].to_csv("fresh.csv", index=False)

    sets = predict("decision.coverage=0.9", "decision.unfamiliar=0.1")
    fresh = predict("calibration_path=fresh.csv", "decision.operating_point={class:high,recall:0.9}")

    assert sets["set"].fillna("").tolist() == list(map(" | ".join, saved.with_decision(coverage=0.9).decide(X)["set"]))
    assert sets["unfamiliar"].dtype == bool
    with pytest.warns(pp.Caution, match="training rows"):
        tuned = saved.calibrate(X[::2], table["label"][::2], operating_point={"class": "high", "recall": 0.9})
    assert fresh["prediction"].tolist() == tuned.predict(X).tolist()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["top=5"], "needs an order"),
        (["sort_by=p_hihg"], "Did you mean 'p_high'"),
        (["carry=[remrak]"], "Did you mean 'remark'"),
        (["explain=0"], "whole number from 1"),
        (["calibration_path=train.csv"], "no effect alone"),
        (["decision.max_error=0.001"], "decision.max_error asks for 0.001"),
        (["decision.max_error=0.2", "decision.reject_cost=0.2"], "decision.reject_cost=none"),
    ],
)
def test_mistakes_are_refused(options, words, run, table):
    outcome = run("predict", "model_path=run", "data.path=new.csv", *options)

    assert (outcome.status, outcome.out) == (2, "") and words in outcome.err
