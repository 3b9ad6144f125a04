import numpy as np
import pandas as pd
import pytest

import ptpattern as pp

X = pd.DataFrame({"weight": [5, 25, 25, np.nan, 15], "shell": ["white", "brown", "white", None, "brown"]})
Y = ["medium", "jumbo", "large", "large", "large"]


def decided(*rules, **options):
    return pp.Classifier(pp.Rules(list(rules), **options)).fit(X, Y).predict(X).tolist()


def test_the_first_rule_that_holds_decides_and_a_missing_value_meets_no_condition():
    heavy = {"class": "jumbo", "when": [["weight", ">", 20], ["Shell", "==", "brown"]]}
    rest = {"class": "medium", "when": [{"column": "shell", "operator": "not in", "value": ["white"]}]}

    assert decided(heavy, rest) == ["large", "jumbo", "large", "large", "medium"]
    assert decided(rest, heavy, otherwise="jumbo") == ["jumbo", "medium", "jumbo", "jumbo", "medium"]


def test_the_probability_is_how_often_the_rules_were_right():
    x = np.arange(1000.0)[:, None]
    y = (x[:, 0] >= 500) ^ (x[:, 0] % 10 == 0)
    classifier = pp.Classifier(pp.Rules([{"class": True, "when": [[0, ">=", 500]]}], otherwise=False)).fit(x, y)

    assert classifier.predict_proba([[700]])[0, 1] == pytest.approx(0.9, abs=0.005)


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({"class": "huge", "when": []}, "class 'huge'"),
        ({"class": "large", "when": [["wieght", ">", 1]]}, "Did you mean 'weight'"),
        ({"class": "large", "when": [["weight", "=>", 1]]}, "unknown operator"),
        ({"class": "large", "when": [["weight", ">", "__import__('os')"]]}, "holds numbers"),
        ({"class": "large", "when": [["shell", "<", "brown"]]}, "no order"),
        ({"class": "large", "when": ["weight > 3"]}, "not a column, an operator and a value"),
        ({"when": []}, "not a class with its conditions"),
    ],
)
def test_a_mistake_in_a_rule_is_named(rule, words):
    with pytest.raises(pp.InputError, match=f"rule 1.*{words}"):
        decided(rule)
