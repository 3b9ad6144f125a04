import re
from html.parser import HTMLParser
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
import yaml

from ptpattern.report import plot

pytestmark = pytest.mark.slow

QUALITY = {"Confusion matrix", "Calibration", "Rejecting doubtful rows", "Figures", "Each class, the hardest first"}
CHOICE = {"Leaderboard", "Accuracy", "Error against time", "Error against size"}
COLUMNS = {"Most separating column", "Second most separating column", "What was decided about each column"}


class Page(HTMLParser):
    """The report as a browser would read it."""

    def __init__(self):
        super().__init__()
        self.source = Path("out/report.html").read_text(encoding="utf-8")
        self.texts, self.links, self.tables, self.tag = {}, [], {}, None
        self.feed(self.source)
        self.headline, self.titles = self.texts["h1"][0], set(self.texts["h3"])
        self.verdicts = dict(zip(self.texts["dt"], self.texts["dd"], strict=True))

    def handle_starttag(self, tag, attributes):
        self.tag = tag
        self.texts.setdefault(tag, []).append("")
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]
        if tag == "tr":
            self.tables.setdefault(self.texts["h3"][-1], []).append([])

    def handle_data(self, text):
        if self.tag:
            self.texts[self.tag][-1] += text.replace("\N{NO-BREAK SPACE}", " ")

    def handle_endtag(self, tag):
        if tag in ("td", "th"):
            self.tables[self.texts["h3"][-1]][-1].append(self.texts[tag][-1])
        self.tag = None

    def table(self, title):
        head, *rows = self.tables[title]
        return pd.DataFrame(rows, columns=head)


@pytest.fixture
def report(run):
    """Run a command, check what holds for every page, and return the page."""

    def read(*arguments, table=None, status=0):
        if table is not None:
            table.to_csv("rows.csv", index=False)
            arguments += ("data.path=rows.csv", "data.target=class")
        outcome = run(*arguments, "output_dir=out")
        assert outcome.status == status, outcome.err
        page = Page()
        page.result = outcome.result()
        assert re.findall(r"[^>]*could not be drawn[^<]*", page.source) == []
        assert all(link.startswith(("#", "data:")) for link in page.links)
        assert not re.search(r"<script|<link|@import|url\((?!#)", page.source)
        assert not re.search(r"\bnan\b", " ".join(page.texts["td"] + page.texts["dd"]))
        return page

    return read


def test_a_report_opens_with_the_figures_of_the_result(report, eggs):
    page = report("train", f"data.path={eggs}", "model=lda")

    figures = page.result["validation"]
    low, high = figures["accuracy_interval"]
    assert page.headline == f"lda should get about {100 * figures['accuracy']:.1f} % right"
    assert f"The 95 % interval of the accuracy is {100 * low:.1f} to {100 * high:.1f} %." in page.texts["p"]
    assert page.verdicts["Validation"].startswith(f"It made {figures['errors']} errors in 240 rows")
    assert page.titles >= QUALITY | COLUMNS | {"Decision regions", "Weights"}
    roles = page.table("What was decided about each column").set_index("Column")["Role"]
    assert roles[["egg_id", "grade", "weight", "shell"]].tolist() == ["left out", "label", "number", "categories"]
    command, made_by, config = page.texts["pre"]
    assert made_by.endswith(" model=lda output_dir=out")
    assert "predict model_path=out" in command
    assert yaml.safe_load(config) == yaml.safe_load(Path("out/config.yaml").read_bytes())


def test_a_report_shows_what_a_decision_needs_and_folds_away_the_rest(report, eggs):
    page = report("compare", f"data.path={eggs}", "models=[lda,knn]", "importance=true")

    unfolded = re.sub(r"<details>.*?</details>", "", page.source.partition("<main>")[2], flags=re.DOTALL)
    shown = ["Leaderboard", "Confusion matrix", "Each class, the hardest first", "What the model relies on"]
    assert re.findall(r"<h3>(.*?)</h3>", unfolded) == shown
    assert page.titles >= CHOICE | QUALITY | COLUMNS
    low, high = page.result["comparison"]["bayes_error"]
    assert f"least possible error, between {100 * low:.1f} and {100 * high:.1f} %" in unfolded


def test_the_scorecards_slopes_are_those_of_its_file(report):
    page = report("train", "model=logistic", table=_table(["number"], classes=2))

    shown = pd.to_numeric(page.table("What each bin adds")["Log-odds for each unit"], errors="coerce")
    np.testing.assert_allclose(shown, pd.read_csv("out/scorecard.csv")["per_unit"], rtol=5e-3)


def test_the_surest_mistake_is_the_line_with_the_wrong_label(report):
    table = pd.DataFrame({"a": np.r_[np.linspace(0.1, 1, 60), np.linspace(3, 4, 60)], "class": ["x"] * 60 + ["y"] * 60})
    table.loc[7, "class"] = "y"

    mistakes = report("train", "model=lda", table=table).table("The most confident mistakes in rows.csv")

    assert mistakes[["Line", "Label", "Predicted"]].to_numpy().tolist() == [["9", "y", "x"]]  # after the header


def test_a_test_file_gives_the_headline_and_its_own_mistakes(report, mixed):
    table = mixed[0].assign(**{"class": mixed[1]})
    table[1::2].replace({"class": {"low": "unheard of"}}).to_csv("test.csv", index=False)

    page = report("train", "model=naive_bayes", "data.test_path=test.csv", table=table[::2])

    assert page.headline == f"naive_bayes gets {100 * page.result['test']['accuracy']:.1f} % of the test rows right"
    assert "unheard of" in page.table("The most confident mistakes in test.csv")["Label"].tolist()
    assert {"Validation", "Test"} < set(page.table("Figures"))


def test_costs_are_spelt_out_and_risk_is_the_headline(report):
    decision = "decision.costs={malignant:{benign:10}}", "decision.reject_cost=0.3", "decision.priors=uniform"
    page = report("train", "data=breast_cancer", "model=lda", *decision)

    assert f"risk of {page.result['validation']['risk']:.3g}" in page.headline
    for fact in ("priors are equal", "taking 'malignant' for 'benign' costs 10", "Rejecting a row costs 0.3"):
        assert fact in page.verdicts["Decision"]
    assert {"rejected", "reject_cost=0.3"} <= {text.strip() for text in page.texts["text"]}


def test_without_validation_no_quality_is_claimed(report):
    page = report("train", "data=iris", "model=mlp", "model.epochs=4", "model.width=8", "validation=none")

    assert page.headline == "mlp is fitted, but not validated"
    assert not page.titles & QUALITY
    assert "Learning curve" in page.titles


def test_a_sweep_names_the_winning_order_and_the_failed_job(report):
    page = report("train", "-m", "data=wine", "model=knn", "model.k=0,1,15", status=1)

    assert page.headline.startswith(f"knn k={page.result['params']['k']} wins")
    assert page.titles >= CHOICE | QUALITY | {"Hyperparameters of knn"}
    assert sorted(page.table("Leaderboard")["Model"]) == ["knn k=1", "knn k=15"]
    assert page.table("Without a result")["Model"].tolist() == ["knn k=0"]


def test_compare_shows_the_leaderboard_in_its_order(report):
    page = report("compare", "data=wine", "models=[lda,naive_bayes]", "finetune=false")

    shown, saved = page.table("Leaderboard"), pd.read_csv("out/leaderboard.csv")
    assert [name.split()[0] for name in shown["Model"]] == saved["model"].tolist()
    assert shown["Verdict"].iloc[[0, -1]].tolist() == ["winner", "worse"]
    assert page.titles >= CHOICE | QUALITY | COLUMNS


@pytest.mark.parametrize(("method", "k"), [("kmeans", "auto"), ("mixture", 3)])
def test_clusters_come_with_their_centres_and_the_labels_in_them(report, method, k):
    page = report("cluster", "data=iris", f"method={method}", f"k={k}")

    sizes = page.result["sizes"]
    assert page.headline == f"150 rows in {len(sizes)} clusters"
    assert page.titles >= {"Centres and boundaries", "Centres"}
    assert ("How many clusters" in page.titles) == (k == "auto")
    assert page.table("Labels").iloc[:, 1:].astype(int).sum().tolist() == sizes


def test_users_text_is_shown_and_never_obeyed(report, awkward):
    X, y = awkward
    page = report("train", "model=lda", table=X.join(y))

    assert "b" not in page.texts
    assert {*X, *y} <= set(page.texts["td"])
    assert {*y, "$ or $5_{a"} <= {text.strip() for text in page.texts["text"]}


def _table(columns, classes=3, rows=120):
    generator, y = np.random.default_rng(0), np.arange(rows) % classes
    kinds = {
        "number": lambda: y + generator.normal(size=rows),
        "symbol": lambda: np.array(["oak", "elm", "ash"])[(y + generator.integers(2, size=rows)) % 3],
        "gappy": lambda: np.where(generator.random(rows) < 0.3, np.nan, generator.normal(1.7e12, 1e3, rows)),
        "date": lambda: pd.Timestamp("2020-01-01") + pd.to_timedelta(generator.integers(50, size=rows), "D"),
        "constant": lambda: np.full(rows, 7),
    }
    table = {f"{kind} {n}": kinds[kind]() for n, kind in enumerate(columns)}
    return pd.DataFrame(table | {"class": [f"kind {c}" for c in y]})


TABLES = {
    "one column": _table(["number"], classes=2),
    "one symbol": _table(["symbol"]),
    "symbols only": _table(["symbol"] * 3),
    "dates and gaps": _table(["date", "gappy"]),
    "six rows": _table(["number", "constant"], classes=2, rows=6),
    "more columns than rows": _table(["number"] * 90, rows=30),
    "26 classes": _table(["number"] * 4, classes=26, rows=260),
    "120 classes": _table(["number"] * 3, classes=120, rows=720),
}


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize(
    ("arguments", "titles"),
    [
        (["train", "model=lda"], QUALITY | {"Decision regions", "Weights", "Most separating column"}),
        (["cluster", "k=2"], {"Centres and boundaries", "Centres", "Labels"}),
    ],
    ids=["train", "cluster"],
)
def test_any_shape_of_table_gets_a_whole_report(report, name, arguments, titles):
    assert report(*arguments, table=TABLES[name]).titles >= titles


def test_report_false_writes_no_page(run):
    outcome = run("train", "data=iris", "model=lda", "report=false", "output_dir=out")

    assert outcome.status == 0
    assert "report.html" not in outcome.out
    assert not Path("out/report.html").exists()


def test_a_plot_that_fails_is_named_and_the_rest_are_drawn(run, monkeypatch):
    monkeypatch.setattr(plot, "calibration", lambda evaluation, ax: 1 / 0)

    assert run("train", "data=iris", "model=lda", "output_dir=out").status == 0

    page = Page()
    assert "'Calibration' could not be drawn (ZeroDivisionError: division by zero)." in page.texts["p"]
    assert page.titles >= QUALITY - {"Calibration"}


def test_the_users_matplotlib_settings_neither_count_nor_change(report):
    with matplotlib.rc_context({"text.usetex": True, "svg.fonttype": "path"}):
        page = report("cluster", "data=iris", "k=2")
        assert matplotlib.rcParams["svg.fonttype"] == "path"
    assert any(text.startswith("principal axis 1") for text in page.texts["text"])
