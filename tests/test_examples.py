import math
import re
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import pytest
import torch

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def example(tmp_path, monkeypatch, capsys):
    """Run a script in an empty folder, and return its variables."""
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")

    def run(name):
        variables = runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        assert capsys.readouterr().out
        assert Path(f"outputs/{name}.png").exists() == ("figure" in variables)
        return SimpleNamespace(**variables)

    yield run
    plt.close("all")


@pytest.mark.parametrize("name", sorted(script.stem for script in EXAMPLES.glob("*.py")))
def test_each_example_has_a_test_and_a_line_in_the_manual(name):
    assert f'example("{name}")' in Path(__file__).read_text(encoding="utf-8") or name in ("own_network", "fine_tuning")
    assert f"{name}.py" in "".join(page.read_text(encoding="utf-8") for page in EXAMPLES.parent.glob("docs/*.md"))


@pytest.mark.slow
def test_a_small_cnn_reads_digits_logs_and_predicts_from_its_file_in_a_new_process(tmp_path):
    script = EXAMPLES / "own_network.py"

    printed = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True, check=True).stdout

    trained, loaded = map(float, re.findall(r"([\d.]+)%", printed))
    assert trained == loaded >= 98
    assert list(tmp_path.glob("outputs/logs/final/events.*")) and len(script.read_text().splitlines()) < 40


@pytest.mark.slow
def test_a_transformer_is_fine_tuned_saved_and_reloaded(tmp_path, monkeypatch):
    """A tiny one stands in for the download. It starts from random weights, so it needs more training."""
    import transformers

    script = (EXAMPLES / "fine_tuning.py").read_text()
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set(re.findall("[a-z]+", script)))]
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        config = transformers.BertConfig(vocab_size=len(words), initializer_range=0.2, **sizes)
        transformers.BertModel(config).save_pretrained(tmp_path / "tiny")
    transformers.BertTokenizer({word: number for number, word in enumerate(words)}).save_pretrained(tmp_path / "tiny")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["", "tiny"])
    variables = {"__name__": "fine_tuning"}

    exec(script.replace("epochs=4", "epochs=40").replace("2e-4", "1e-2"), variables)

    assert variables["accuracy"] > 0.9


def test_learnt_gaussians_grade_eggs_better_than_the_written_rules(example):
    accuracy = example("egg_rules").accuracy
    assert 0.6 < accuracy["written rules"] < accuracy["learnt Gaussians"]


def test_priors_and_costs_move_the_boundary_as_theory_says(example):
    boundary = example("bayes_boundary").boundary
    assert list(boundary.values()) == pytest.approx([0, math.log(9) / 2, -math.log(5) / 2], abs=0.05)


def test_one_neighbour_errs_at_most_twice_as_often_as_bayes(example):
    lesson = example("nearest_neighbour")
    assert lesson.bayes_error == pytest.approx(0.1587, abs=1e-4)
    assert lesson.bayes_error + 0.03 < lesson.errors[1][-1] < 2 * lesson.bayes_error
    assert lesson.errors[25][-1] == pytest.approx(lesson.bayes_error, abs=0.02)


def test_kmeans_takes_the_steps_of_the_worked_example(example):
    lesson = example("kmeans_steps")
    assert lesson.kmeans.path_.flatten().tolist() == pytest.approx([2.1, 2.3, -0.25, 3.5, -1, 3])
    assert lesson.kmeans.history_ == pytest.approx([34.22, 6.4375, 4])
    assert (lesson.within, lesson.between, lesson.total) == pytest.approx((4, 24, 28))


def test_only_two_class_models_leave_ambiguous_regions(example):
    ambiguous = example("ambiguous_regions").ambiguous
    assert ambiguous["one against the rest"] > ambiguous["one against one"] > 0.002
    assert ambiguous["softmax"] == 0


def test_outliers_hurt_least_squares_and_not_logistic(example):
    errors = example("outliers").errors
    assert errors["least squares", "with"] > errors["least squares", "without"] + 10
    assert errors["logistic", "with"] == errors["logistic", "without"]


def test_the_perceptron_parts_xor_only_after_the_lift(example):
    lesson = example("xor")
    assert lesson.converged == {"a, b": False, "a, b, ab": True}
    assert lesson.accuracy["a, b"] < 0.8
    assert lesson.accuracy["a, b, ab"] == 1


def test_the_cheapest_decision_is_right_less_often(example):
    plain, careful, reviewed = example("costly_mistakes").outcomes.values()
    assert careful["accuracy"] < plain["accuracy"]
    assert careful["misses"] < plain["misses"] / 3
    assert reviewed["risk"] < careful["risk"] < plain["risk"]


def test_a_gaussian_head_trains_with_its_network(example):
    lesson = example("gaussian_head")
    assert lesson.after > max(0.92, lesson.before + 0.05)
    assert lesson.moved > 0
    assert all(parameter.grad.any() for parameter in lesson.network.parameters())
