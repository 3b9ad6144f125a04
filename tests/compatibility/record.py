"""Save a file of each new model and step, which later releases must open. It changes nothing that is recorded.

Run it as `python tests/compatibility/record.py`. All rows and media here are synthetic.
"""

import contextlib
import io
import shutil
import tempfile
from pathlib import Path

import pandas as pd
import yaml

import ptpattern as pp
from ptpattern.cli import main
from ptpattern.features.screening import Screen
from ptpattern.saving.migrations import FORMAT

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
    "boosting_crossed": "model=boosting model.trees=10 model.depth=3 model.crossed=3",
    "far_values": "model=qda data.missing=[]",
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


def recorded_scores():
    return yaml.safe_load((HERE / "scores.yaml").read_bytes())


def record(folder):
    scores = recorded_scores()
    for name, arguments in recipes().items():
        if not (file := HERE / "models" / f"{name}.safetensors").exists():
            command(*arguments, f"output_dir={folder / name}", "report=false")
            file.parent.mkdir(exist_ok=True)
            shutil.copy(folder / name / "model.safetensors", file)
            scores[name] = predicted(name).round(6).to_dict("list")
    if (name := f"format{FORMAT}/ensemble_geometric") not in scores:  # which only wins a compare where it is the best
        ensemble = pp.Ensemble([pp.LDA(), (pp.KNN(), [pp.RobustScale()])], weights=[2, 1], folds=2)
        X, y = pp.read_table(HERE / "train.csv", "label", drop=["tall"])
        pp.Classifier(ensemble).fit(X, y).save(HERE / "models" / f"{name}.safetensors")
        scores[name] = predicted(name).round(6).to_dict("list")
    if (name := f"format{FORMAT}/ensemble_packed") not in scores:  # as a preset saves it, with a screen and large trees
        X, y = pp.read_table(HERE / "train.csv", "label", drop=["tall"])
        ensemble = pp.Ensemble([(pp.Boosting(40, early_stopping=False), [Screen(2)]), pp.Forest(5)], [1, 1], folds=2)
        pp.Classifier(ensemble).fit(X, y).save(HERE / "models" / f"{name}.safetensors")
        scores[name] = predicted(name).round(6).to_dict("list")
    text = yaml.safe_dump(scores, sort_keys=False, default_flow_style=None, width=110)
    (HERE / "scores.yaml").write_text("# record.py adds to this file. Never change or remove an entry.\n" + text)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        record(Path(temporary))
