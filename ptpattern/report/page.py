"""The HTML report: one file that needs no network."""

import platform
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata, resources
from typing import Any

import jinja2

from ptpattern import __version__
from ptpattern.errors import quiet
from ptpattern.estimators import Classifier, Clusterer
from ptpattern.metrics.evaluation import Evaluation
from ptpattern.monitoring.checkup import Checkup
from ptpattern.report import checkup, figures, tables, wording
from ptpattern.report.figures import Picture
from ptpattern.report.performance import watched_class
from ptpattern.report.plot.sample import Sample
from ptpattern.report.run_result import RunResult
from ptpattern.report.tables import Grid

Parts = Iterable[Picture | Grid]
Outline = Iterator[tuple[str, str, Callable[[], Parts]]]  # each section's title, opening words and parts

_PACKAGES = ("torch", "lightning", "numpy", "pandas", "scikit-learn", "hydra-core")
_MOST_TITLES = 6  # the most titles on the line that unfolds a block


@dataclass
class Block:
    """Some pictures and tables that are shown, or folded away, together."""

    pictures: list[tuple[Picture, str]] = field(default_factory=list)  # each with its SVG
    grids: list[Grid] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.pictures) + len(self.grids)

    @property
    def contents(self) -> str:
        """The first few titles of the block's parts, on one line."""
        titles = [picture.title for picture, _ in self.pictures] + [grid.title for grid in self.grids]
        named = titles[:_MOST_TITLES]
        if len(titles) > _MOST_TITLES:
            named.append(f"{len(titles) - _MOST_TITLES} more")
        return " \N{MIDDLE DOT} ".join(named)


@dataclass
class Section:
    """A section of the page: its key parts are shown, and the others are folded away."""

    title: str
    opening: str
    shown: Block = field(default_factory=Block)
    folded: Block = field(default_factory=Block)
    problems: list[str] = field(default_factory=list)

    def _block_of(self, part: Picture | Grid) -> Block:
        return self.shown if part.is_key else self.folded

    def fill(self, parts: Callable[[], Parts]) -> "Section":
        """Draw the parts, and return the section. A part that fails is noted on the page, and does not end the run."""
        try:
            for part in parts():
                if isinstance(part, Picture):
                    self._draw(part)
                elif part.rows:
                    self._block_of(part).grids.append(part)
        except Exception as error:
            self.problems.append(f"Part of this section could not be drawn ({type(error).__name__}: {error}).")
        return self

    def _draw(self, picture: Picture) -> None:
        try:
            self._block_of(picture).pictures.append((picture, picture.svg()))
        except Exception as error:
            self.problems.append(f"'{picture.title}' could not be drawn ({type(error).__name__}: {error}).")


def _choice(result: RunResult) -> Parts:
    if result.leaderboard is not None:
        yield tables.leaderboard(result.leaderboard)
        yield tables.failures(result.leaderboard)
    yield from figures.of_choice(result)


def _mistakes(result: RunResult) -> Parts:
    schema = result.estimator.schema_
    if result.validation and result.cv and not result.cv.encoded.streamed:
        yield tables.mistakes(result.validation, result.table, schema)
    if result.test and result.test_table is not None:
        yield tables.mistakes(result.test, result.test_table, schema)


def _quality(classifier: Classifier, evaluation: Evaluation) -> Parts:
    yield from figures.of_quality(evaluation)
    yield from figures.of_detection(evaluation, watched_class(classifier))
    yield tables.classes(evaluation)


def _groups_outline(evaluation: Evaluation | None) -> Outline:
    if evaluation and evaluation.by_group is not None:
        table = evaluation.by_group
        opening = f"The same rows, by {table.index.name!r}. A difference may come from the rows themselves."
        yield "Groups", opening, lambda: [*figures.of_groups(evaluation), tables.groups(table)]


def _checkup_outline(result: RunResult, found: Checkup) -> Outline:
    evaluation = found.evaluation
    if evaluation:
        yield "How good", "", lambda: [checkup.promises(found), *_quality(found.classifier, evaluation)]
    yield from _groups_outline(evaluation)
    opening = "These rows beside those of training."
    yield "Drift", opening, lambda: [*figures.of_drift(found), *checkup.drift_grids(found)]
    yield "Mistakes", "", lambda: _mistakes(result)
    yield "The model", "", lambda: figures.of_importance(result.importance)


def _classifier_outline(result: RunResult, classifier: Classifier) -> Outline:
    table = result.table
    sample = cache(lambda: Sample.of(classifier, table.inputs, table.y))  # lazy, so that `fill` catches its errors
    streamed = len(table) < result.record["data"]["rows"]
    stream_caveat = f"The plots show only the first {len(table):,} rows of the stream." if streamed else ""
    yield "The choice", wording.bayes_error_line(result), lambda: _choice(result)
    evaluation = result.evaluation
    if evaluation:
        origin = "the test file" if result.test else f"validation, by {wording.method_words(result)}"
        text = f"From {origin}: no row was predicted by a model that had learnt from it."
        yield "How good", text, lambda: [tables.scores(result), *_quality(classifier, evaluation)]
    yield from _groups_outline(evaluation)
    yield "Mistakes", "", lambda: _mistakes(result)
    importance = figures.of_importance(result.importance)
    yield "The model", stream_caveat, lambda: [*importance, *figures.of_model(classifier, sample())]
    scorecard = result.scorecard
    if scorecard is not None:
        yield "Scorecard", "", lambda: [tables.scorecard(scorecard)]
    yield "Columns", stream_caveat, lambda: [*figures.of_columns(classifier, sample()), tables.columns(result)]


def _clusterer_outline(result: RunResult, clusterer: Clusterer) -> Outline:
    def parts() -> Parts:
        yield from figures.of_clusters(clusterer, result.table.inputs)
        yield tables.centers(clusterer)
        if result.table.y is not None:
            yield tables.labels_by_cluster(clusterer, result.table.y)

    yield "Clusters", "assignments.csv has the cluster of each row.", parts
    yield "Columns", "", lambda: [tables.columns(result)]


def _versions() -> dict[str, Any]:
    versions = {"ptpattern": __version__, "Python": platform.python_version()}
    return versions | {name: found.version for name in _PACKAGES for found in metadata.distributions(name=name)}


def render(result: RunResult) -> str:
    """Return the whole report of a run as HTML."""
    found = result.checkup
    if found:
        outline = _checkup_outline(result, found)
        headline = checkup.headline(result, found)
        under_headline = checkup.under_headline(found)
        verdicts = checkup.verdicts(result, found)
        advice = checkup.advice(found)
    else:
        outline_of: Any = _classifier_outline if isinstance(result.estimator, Classifier) else _clusterer_outline
        outline = outline_of(result, result.estimator)
        headline = wording.headline(result)
        under_headline = wording.under_headline(result)
        verdicts = wording.verdicts(result)
        advice = wording.advice(result)
    with quiet(Warning):  # matplotlib warns of glyphs that it lacks, but the browser has them
        sections = [Section(title, opening).fill(parts) for title, opening, parts in outline]
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    template = environment.from_string(resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    page = template.render(
        result=result,
        headline=headline,
        under_headline=under_headline,
        verdicts=list(verdicts),
        advice=list(advice),
        sections=[section for section in sections if section.shown or section.folded or section.problems],
        versions=_versions(),
    )
    return page.encode(errors="backslashreplace").decode()  # a file's name need not be valid Unicode
