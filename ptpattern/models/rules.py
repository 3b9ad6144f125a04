"""Decision rules that a person wrote."""

import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ptpattern.base import Preparation
from ptpattern.data import Columns, Dataset, find_column, find_name
from ptpattern.errors import InputError, caution, suggest
from ptpattern.models.model import Model

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_MEMBERSHIP = {"==": "in", "=": "in", "in": "in", "!=": "not in", "not in": "not in"}
_FORM = "Write a rule as {class: jumbo, when: [[weight, '>', 20], [length, '>', 5]]}."


class Rules(Model, name="rules"):
    """An ordered list of rules on raw columns: the first whose conditions all hold names the class.

    A missing value meets no condition. Training only measures how often the rules are right, for the probabilities.

    Args:
        rules: each is {"class": name, "when": [[column, operator, value], ...]}, with the operators
            <, <=, >, >=, ==, !=, in and not in.
        otherwise: the class where no rule applies; by default the most frequent.
    """

    rules: Sequence[Any] = ()
    otherwise: Any = None

    tempered = takes_gaps = knows_every_class = True

    @property
    def preparation(self) -> Preparation:
        return "raw"

    def _fit(self, data: Dataset) -> None:
        self.rules_ = [_parsed_rule(rule, f"rule {number}", data) for number, rule in enumerate(self.rules, 1)]
        if self.otherwise is None:
            self.otherwise_ = int(data.counts.argmax())
        else:
            self.otherwise_ = find_name(self.otherwise, data.classes, "otherwise")

    def _temper(self, data: Dataset) -> None:
        if self.rules_ or self.otherwise is not None:
            return super()._temper(data)
        # With nothing but the commonest class to name, the probabilities are just the shares.
        self.sharpness_ = data.counts.new_zeros(())
        self.offset_ = data.counts.clamp(min=1e-12).log()
        return None

    def _fit_offsets(self, scores: Tensor, y: Tensor, weight: Tensor) -> None:
        """Fit the classes' offsets, within a bound.

        A rule decides its class even if it is mostly wrong, so no offset may be large enough to overturn it.
        """
        super()._fit_offsets(scores, y, weight)
        named = [self.otherwise_, *(label for label, _ in self.rules_)]
        self.offset_[named] = self.offset_[named].maximum(-0.99 * self.sharpness_)

    def scores(self, x: Tensor) -> Tensor:
        decided = torch.full_like(x[:, 0], self.otherwise_, dtype=torch.int64)
        for label, conditions in reversed(self.rules_):  # so that the first rule that holds has the last word
            holds = torch.ones_like(decided, dtype=torch.bool)
            for column, relation, values in conditions:
                value = x[:, column]
                given = x.new_tensor(values)
                if relation in _COMPARISONS:
                    holds = holds & _COMPARISONS[relation](value, given[0])
                else:
                    member = (value[:, None] == given).any(1)
                    holds = holds & (member if relation == "in" else ~member & ~value.isnan())
            decided = torch.where(holds, label, decided)
        return torch.nn.functional.one_hot(decided, len(self.seen_)).to(x.dtype)


def _parsed_rule(rule: Any, where: str, data: Dataset) -> list[Any]:
    """Return [class index, conditions] for a rule of the user's. `where` names the rule in messages."""
    listed = [value for key, value in rule.items() if key != "class"] if isinstance(rule, Mapping) else []
    if len(listed) != 1 or not {"when", "if", "conditions"} & set(rule) or "class" not in rule:
        raise InputError(f"{where} is not a class with its conditions. {_FORM}")
    if not isinstance(listed[0], list | tuple):
        raise InputError(f"the conditions of {where} are not a list. {_FORM}")
    return [
        find_name(rule["class"], data.classes, where),
        [_parsed_condition(c, where, data.columns) for c in listed[0]],
    ]


def _parsed_condition(condition: Any, where: str, columns: Columns) -> list[Any]:
    """Return [column index, operator, values], with categories as their codes."""
    if isinstance(condition, Mapping) and set(condition) == {"column", "operator", "value"}:
        condition = [condition["column"], condition["operator"], condition["value"]]
    if not isinstance(condition, list | tuple) or len(condition) != 3:
        raise InputError(f"{where}: {condition!r} is not a column, an operator and a value. {_FORM}")
    name = condition[0]
    relation = str(condition[1])
    value = condition[2]
    column = find_column(name, columns.names, where)
    if relation not in _COMPARISONS and relation not in _MEMBERSHIP:
        hint = suggest(relation, [*_COMPARISONS, *_MEMBERSHIP])
        raise InputError(f"{where} has the unknown operator {relation!r}. {hint}")
    values = list(value) if isinstance(value, list | tuple) and relation in _MEMBERSHIP else [value]
    categories = columns.symbols[column]
    if categories:
        if relation in _COMPARISONS:
            raise InputError(f"{where}: {name!r} holds categories, which have no order. Use ==, !=, in or not in.")
        codes = [_category_code(value, categories, f"{where}, column {name!r},") for value in values]
        return [column, _MEMBERSHIP[relation], codes]
    if not all(isinstance(value, int | float) and math.isfinite(value) for value in values):
        raise InputError(f"{where}: {name!r} holds numbers, but {value!r} is not one. Compare it with a number.")
    return [column, _MEMBERSHIP.get(relation, relation), values]


def _category_code(value: Any, categories: Sequence[str], where: str) -> int:
    """Return a category's code, or -1, which matches no row."""
    try:
        return find_name(value, categories, where, "category")
    except InputError as error:  # a sound rule may name a category that this sample lacks
        caution(f"{error} No row will match it.")
        return -1
