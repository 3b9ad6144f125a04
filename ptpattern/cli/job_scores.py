"""The file in which a finished job of a sweep leaves what its ranking needs."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from torch import Tensor

from ptpattern.cli.folder import write_file
from ptpattern.data import Population
from ptpattern.saving import model_file
from ptpattern.selection.hyperparameters import Selection
from ptpattern.selection.leaderboard import summary
from ptpattern.selection.ranking import Score

_FILE_NAME = "scores.safetensors"


@dataclass(frozen=True)
class JobScores:
    """How the trials of a job did in validation.

    The winner is scored twice: in the job's own priors, and in the table's class shares in case jobs' priors differ.
    """

    scores: list[Score]  # one for each trial
    columns: dict[str, Any]  # the winner's cells in the leaderboard
    score_without_priors: Score
    columns_without_priors: dict[str, Any]
    priors: Any  # as `Population.to_json` gives them
    log_posterior: Tensor  # the winner's log-posteriors of the held-out rows
    best_params: dict[str, Any]  # empty unless the job had a grid of its own
    resources: dict[str, Any]
    device_type: str

    @classmethod
    def of(cls, selection: Selection, resources: dict[str, Any]) -> Self:
        winner = selection.winner
        evaluation = winner.evaluation
        training = evaluation.training and replace(evaluation.training, population=Population())
        without_priors = replace(winner, evaluation=replace(evaluation, population=Population(), training=training))
        return cls(
            scores=[trial.score for trial in selection.trials],
            columns=summary(evaluation),
            score_without_priors=without_priors.score,
            columns_without_priors=summary(without_priors.evaluation),
            priors=evaluation.population.to_json(),
            log_posterior=evaluation.log_posterior,
            best_params=selection.best_params if len(selection.trials) > 1 else {},
            resources=resources,
            device_type=selection.cv.run.device.type,
        )

    def without_priors(self) -> Self:
        return replace(self, scores=[self.score_without_priors], columns=self.columns_without_priors)

    def write(self, folder: Path) -> None:
        content = dict(vars(self))
        content["scores"] = [score.content() for score in self.scores]
        content["score_without_priors"] = self.score_without_priors.content()
        write_file(folder / _FILE_NAME, model_file.serialize({"job": content}))

    @classmethod
    def read(cls, folder: Path) -> Self:
        content = model_file.read(folder / _FILE_NAME, lambda content: content["job"])
        content["scores"] = [Score.restore(score) for score in content["scores"]]
        content["score_without_priors"] = Score.restore(content["score_without_priors"])
        return cls(**content)
