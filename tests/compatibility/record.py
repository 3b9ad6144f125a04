"""Add new models, steps, names and options to what later releases must keep. It changes nothing that is recorded.

Run it as `python tests/compatibility/record.py`. All rows and media here are synthetic.
"""

import contextlib
import inspect
import io
import json
import shutil
import tempfile
import typing
from pathlib import Path

import pandas as pd
import yaml

import ptpattern as pp
from ptpattern.cli import COMMANDS, main
from ptpattern.cli.overrides import CONF
from ptpattern.io.migrations import FORMAT

HERE = Path(__file__).parent
TABLE = [f"data.path={HERE / 'train.csv'}", "data.missing=[-999]"]
THREE_CLASSES = [*TABLE, "data.target=label", "data.drop=[tall]"]
TWO_CLASSES = [*TABLE, "data.target=tall", "data.drop=[label]"]

NEEDS = {
    "boosting": "model.trees=10 model.depth=3",
    "forest": "model.trees=3 model.leaf_rows=5",
    "mlp": "model.width=8 model.members=2 model.bins=0",
    "soft_knn": "model.width=8 model.dimensions=4 model.bins=4",
    "rules": "model.rules=[{class:high,when:[[c,'>',1]]},{class:mid,when:[[tree,in,[elm]]]}]",
    "fuzzy": "features.fuzzy.memberships={oak:[1,0],elm:[0.5,0.5],ash:[0,1]}",
    "drop_redundant": "features.drop_redundant.keep=5",
    "radial_basis": "features.radial_basis.centers=6",
    "polynomial": "features.polynomial.columns=[a,b]",
}
VARIANTS = {
    "gaussian_diag": "model=gaussian_map model.covariance=diag",
    "gaussian_spherical": "model=gaussian_map model.covariance=spherical",
    "knn_finetuned": "model=knn model.weights=distance finetune=true finetuning.steps=20",
    "mlp_bins": "model=mlp model.width=8 model.members=2 model.bins=4",
    "mlp_waves": "model=mlp model.width=8 model.members=2 model.waves=2",
    "qda_finetuned": "model=qda finetune=true",
}
DECISION = "model=logistic decision.priors=uniform decision.costs={yes:{no:3}} decision.reject_cost=0.3"
TUNED = {
    "isotonic_sets": "decision.calibration=isotonic decision.coverage=0.8 decision.max_error=0.2 "
    "decision.unfamiliar=0.1",
    "operating_point": "decision.calibration=temperature decision.operating_point={class:high,recall:0.8}",
}
MEDIA = {  # what train adds for media/rows.csv
    "media_plain": "features=[pixels,log_mel,ngrams] features.pixels.size=4 features.log_mel.frames=2 "
    "features.ngrams.buckets=32",
    "media_embed": "features=embed features.name=sentence-transformers/all-MiniLM-L6-v2 data.drop=[picture,sound]",
}
NETWORKS = {"network": "", "network_head": "model.head=qda"}
OWN = "tests.compatibility.own_classes"
RUNS = {"train": ["model=lda", "select=auto"], "compare": ["models=[lda]", "finetune=false"], "cluster": ["k=2"]}

ATTRIBUTES = {
    "Classifier": "fit partial_fit finetune predict predict_proba predict_log_proba decide score with_decision save to "
    "linear_weights log_odds boundary_distances classes_ model_ features_ module_ schema_ coef_ intercept_ "
    "n_features_in_ feature_names_in_ calibrate predict_set explain neighbours",
    "Clusterer": "fit predict decide save to labels_ k_ centers_ scores_",
    "Gaussian": "fit partial_fit means_ covariances_",
    "KNN": "neighbours",
    "Perceptron": "converged_",
    "KMeans": "fit predict centers_ weights_ distortion_ history_ path_",
    "GaussianMixture": "fit predict log_prob weights_ means_ covariances_ bic_ history_",
    "PCA": "fit transform names_ components_ variances_",
    "DropConstant": "dropped_",
    "cross_validate": "metrics log_proba predictions positions",
    "select_order": "table best_params best metrics",
    "compare": "table winner best cheapest metrics corrected_accuracy bayes_error skipped interrupted",
    "evaluate": "metrics promised table is_worse drift class_shares unfamiliar",
    "scatter_matrices": "within between total per_class",
}


def command(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        try:
            main(list(map(str, arguments)))
        except SystemExit as stop:
            assert stop.code == 0, err.getvalue()
    return out.getvalue()


def recipes():
    """Return the command that makes each saved model of today's format. Those of format 1 lie in no subfolder."""
    options = {name: f"model={name} {NEEDS.get(name, '')}" for name in pp.MODELS} | VARIANTS
    options |= {f"step_{name}": f"model=lda features={name} {NEEDS.get(name, '')}" for name in pp.FEATURES}
    on_media = [f"data.path={HERE / 'media' / 'rows.csv'}", "data.text=[message]", "model=logistic", "validation=none"]
    of_network = ["model=network", f"model.module._target_={OWN}.Net", "validation=none"]
    commands = {
        **{name: ["train", *THREE_CLASSES, "validation=none", *words.split()] for name, words in options.items()},
        **{f"cluster_{name}": ["cluster", *THREE_CLASSES, f"method={name}", "k=3"] for name in ("kmeans", "mixture")},
        "decision": ["train", *TWO_CLASSES, "validation=none", *DECISION.split()],
        **{name: ["train", *THREE_CLASSES, "model=naive_bayes", *words.split()] for name, words in TUNED.items()},
        **{name: ["train", *on_media, *words.split()] for name, words in MEDIA.items()},
        **{name: ["train", *THREE_CLASSES, *of_network, *words.split()] for name, words in NETWORKS.items()},
    }
    return {f"format{FORMAT}/{name}": arguments for name, arguments in commands.items()}


def predicted(name):
    file = HERE / "models" / f"{name}.safetensors"
    rows = HERE / ("media/rows.csv" if file.stem in MEDIA else "queries.csv")
    answers = command("predict", f"model_path={file}", f"data.path={rows}", f"imports=[{OWN}]")
    return pd.read_csv(io.StringIO(answers)).drop(columns=["picture", "sound"], errors="ignore")


def keys(tree, prefix=""):
    for key, value in tree.items() if isinstance(tree, dict) else ():
        yield f"{prefix}{key}"
        if key not in (
            "params",
            "classes",
            "ignored",
            "per_class",
            "scores",
            "files",
        ):  # those are keyed by the user's names
            yield from keys(value, f"{prefix}{key}.")


def words_of(hint):
    literal = typing.get_origin(hint) is typing.Literal
    return [word for part in typing.get_args(hint) for word in ([part] if literal else words_of(part))]


def python_surface():
    X, y = pp.read_table(HERE / "train.csv", "label", drop=["tall"])
    x, index = X[["a", "c"]].to_numpy(), pd.factorize(y)[0]
    made = {
        "Classifier": pp.Classifier().fit(X, y),
        "Clusterer": pp.Clusterer(k=2).fit(X),
        "cross_validate": pp.cross_validate(pp.LDA(), X, y, 2),
        "select_order": pp.select_order(pp.KNN(), X, y, {"k": [1, 3]}, 2),
        "compare": pp.compare(X, y, 2, models=["knn"]),
        "evaluate": pp.evaluate(pp.Classifier().fit(X[::2], y[::2]), X[1::2], y[1::2]),
        "scatter_matrices": pp.scatter_matrices(x, y),
    }
    made |= {name: getattr(pp, name)().fit(x, index) for name in ATTRIBUTES if name not in made}
    things = {name: getattr(pp, name) for name in pp.__all__}
    things |= {f"plot.{name}": getattr(pp.plot, name) for name in pp.plot.__all__}
    surface = {"names": list(things)}
    for name, wanted in ATTRIBUTES.items():
        surface[f"attributes of {name}"] = found = [word for word in wanted.split() if hasattr(made[name], word)]
        things |= {f"{name}.{word}": getattr(made[name], word) for word in found if not word.endswith("_")}
    for name, thing in things.items():
        estimator = inspect.isclass(thing) and not issubclass(thing, Exception)
        if estimator or inspect.isroutine(thing):
            every = inspect.signature(thing.__init__ if estimator else thing).parameters.values()
            every = [p for p in every if p.name != "self" and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
            surface[f"positions of {name}"] = [p.name for p in every if p.kind != p.KEYWORD_ONLY]
            surface[f"required by {name}"] = [p.name for p in every if p.default is p.empty]
            surface[f"keywords of {name}"] = [p.name for p in every if p.kind == p.KEYWORD_ONLY]
            surface |= {f"values of {name}.{p.name}": words_of(p.annotation) for p in every}
    return {key: names for key, names in surface.items() if names}


def command_surface(folder):
    surface = {"commands": list(COMMANDS)}
    for name in COMMANDS:
        options = keys(
            yaml.safe_load(command(name, "--cfg", "job", *[f"output_dir={folder}"] * (name in [*RUNS, "evaluate"])))
        )
        surface[f"options of {name}"] = [key for key in options if not key.startswith("model.")]
    for group in sorted(path for path in CONF.iterdir() if path.is_dir()):
        surface[f"choices of {group.name}"] = sorted(file.stem for file in group.glob("*.yaml"))
    for name, arguments in RUNS.items():
        command(name, *THREE_CLASSES, *arguments, f"output_dir={folder / name}", "report=false")
        surface[f"result of {name}"] = list(keys(json.loads((folder / name / "result.json").read_bytes())))
        surface[f"files of {name}"] = sorted(file.name for file in (folder / name).iterdir())
    surface["columns of leaderboard.csv"] = list(pd.read_csv(folder / "compare" / "leaderboard.csv"))
    return surface


def recorded(name):
    file = HERE / f"{name}.yaml"
    return yaml.safe_load(file.read_bytes()) if file.exists() else {}


def write(name, content):
    text = yaml.safe_dump(content, sort_keys=False, default_flow_style=None, width=110)
    (HERE / f"{name}.yaml").write_text("# record.py adds to this file. Never change or remove an entry.\n" + text)


def record(folder):
    scores, public = recorded("scores"), recorded("public")
    for name, arguments in recipes().items():
        if not (file := HERE / "models" / f"{name}.safetensors").exists():
            command(*arguments, f"output_dir={folder / name}", "report=false")
            file.parent.mkdir(exist_ok=True)
            shutil.copy(folder / name / "model.safetensors", file)
            scores[name] = predicted(name).round(6).to_dict("list")
    if (name := f"format{FORMAT}/ensemble") not in scores:  # which only wins a compare where it is the best
        ensemble = pp.Ensemble([pp.LDA(), (pp.KNN(), [pp.RobustScale()])], weights=[2, 1], folds=2)
        X, y = pp.read_table(HERE / "train.csv", "label", drop=["tall"])
        pp.Classifier(ensemble).fit(X, y).save(HERE / "models" / f"{name}.safetensors")
        scores[name] = predicted(name).round(6).to_dict("list")
    for key, names in (python_surface() | command_surface(folder)).items():
        public[key] = list(dict.fromkeys([*public.get(key, []), *names]))
    write("scores", scores)
    write("public", public)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        record(Path(temporary))
