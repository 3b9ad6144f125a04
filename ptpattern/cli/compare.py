"""`ptpattern compare`: rank all models on a table, and save the winner."""

import signal
from dataclasses import asdict, replace
from typing import Any

from ptpattern.cli.building import build_model, build_object, own_models
from ptpattern.cli.candidates import CANDIDATES
from ptpattern.cli.experiment import Experiment
from ptpattern.cli.job import Job
from ptpattern.cli.outputs import OF_LINEAR_MODELS, refuse_overwriting, write_run
from ptpattern.data.workers import keeps_workers
from ptpattern.selection.candidates import CandidateList
from ptpattern.selection.comparison import compare_on
from ptpattern.selection.hyperparameters import table_of


def _models(given: Any) -> Any:
    """Return the option `models` with its entries built. Each is a name, a class's path, or options with either."""

    def built(entry: Any) -> Any:
        if isinstance(entry, str) and "." in entry:
            return build_object({"_target_": entry}, "models")
        return build_model(entry, "models") if isinstance(entry, dict) or str(entry) in own_models() else entry

    if isinstance(given, dict):
        return {name: built(entry) for name, entry in given.items()}
    return list(map(built, given)) if isinstance(given, list) else given


@keeps_workers
def run(job: Job) -> None:
    refuse_overwriting(job, "leaderboard.csv", "orders.csv", CANDIDATES, *OF_LINEAR_MODELS)
    config = job.config
    candidate_list = CandidateList.of(_models(config["models"]), config["preset"], config["finetune"])
    experiment = Experiment.of(job, calibration=config["decision"]["calibration"])
    cv = experiment.required_cv("compare")
    comparison = compare_on(experiment.template, cv, candidate_list, config["budget"])
    choice = comparison.choice
    trials = comparison.trials[comparison.winner]
    resources = asdict(comparison.resources)
    model = comparison.winner.removesuffix("+finetune")
    result = experiment.result(model, comparison.best, resources, choice.evaluation, comparison.metrics)
    recorded = "winner", "cheapest", "bayes_error", "skipped", "cut_short"
    result.record["comparison"] = {key: getattr(comparison, key) for key in recorded}
    grid_scores = table_of(trials, choice) if len(trials) > 1 else None
    result = replace(
        result, command="compare", leaderboard=comparison.table, grid_scores=grid_scores, best_params=choice.params
    )
    write_run(job, result, candidates=comparison.ranked)
    if comparison.interrupted:
        raise SystemExit(128 + signal.SIGINT)
