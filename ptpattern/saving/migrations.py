"""From each format of the model file to the next. A step changes the JSON alone, and never changes once released.

Renaming an option or a learnt attribute, or changing what one means, needs a new step.
"""

import re
from collections.abc import Callable
from typing import Any

Description = dict[str, Any]


def _with_stable_names(value: Any) -> Any:
    """Return a description in which the built-in parts have their stable names.

    Format 1 named built-in parts by their classes. A user's own has a dot in its name, and keeps that.
    """
    if isinstance(value, list):
        return [_with_stable_names(item) for item in value]
    if not isinstance(value, dict):
        return value
    value = {key: _with_stable_names(item) for key, item in value.items()}
    if "$kind" not in value:
        return value
    kind = value["$kind"]
    if "." not in kind:
        renamed = {"Frame": "scaler", "Network": "stacked_layers", "Embedding": "input_embedding"}
        value["$kind"] = renamed.get(kind, re.sub(r"(?<=[a-z])(?=[A-Z])", "_", kind).lower())
    frame = value["learnt"].get("frame_")
    if isinstance(frame, dict) and frame.get("$kind") == "scaler":
        value["learnt"]["scaler_"] = value["learnt"].pop("frame_")
    return value


def _by_name(column: Any, order: list[str]) -> Any:
    """Return a column's name in place of its position.

    Format 1 counted a column's position in the training file, and format 2 counts it in X.
    """
    text = str(column)
    is_position = text not in order and text.removeprefix("-").isdecimal() and -len(order) <= int(text) < len(order)
    return order[int(text)] if is_position else column


def _to_format_2(old: Description) -> Description:
    new = _with_stable_names(old)
    *steps, model = new.pop("module")
    schema = new.pop("schema")
    options = new["options"]
    new["pipeline"] = {"schema": schema, "steps": steps, "model": model}
    not_in_x = set(schema["order"]) - {column["name"] for column in schema["columns"]}  # such as the label
    for role in ("keep", "drop", "symbolic"):
        given = options.get(role)
        if given is not None:
            names = (_by_name(column, schema["order"]) for column in (given if isinstance(given, list) else [given]))
            options[role] = [name for name in names if name not in not_in_x]
    if new["holds"] == "classifier":
        decision = {name: options.pop(name, None) for name in ("priors", "costs", "reject_cost")}
        new["decision"] = {"$kind": "decision", "options": decision, "learnt": {}}
    return new


def _to_format_4(old: Description) -> Description:
    """Return a description with its validation metrics as format 4 holds them.

    Before format 4, if the metric was the risk, `interval` was that of the accuracy. And with priors, only some of the
    metrics were weighted by them.
    """
    promised = old.get("promised")
    if not promised:
        return old
    # With priors, most metrics are dropped. They are computed from the held-out rows again when needed.
    if old["decision"]["learnt"].get("priors_") is not None:
        kept = {"metric", "selected_from", "corrected_risk"}
        promised = {name: value for name, value in promised.items() if name in kept}
    elif "metric" not in promised and "risk_interval" in promised:
        promised = promised | {"accuracy_interval": promised["interval"], "interval": promised["risk_interval"]}
    return old | {"promised": promised}


# The keys are the formats that the steps start from. Formats 3 and 5 only add what an earlier release would not know,
# so the step to them is `dict`, a plain copy.
_STEPS: dict[int, Callable[[Description], Description]] = {1: _to_format_2, 2: dict, 3: _to_format_4, 4: dict}
FORMAT = len(_STEPS) + 1


def migrated(description: Description) -> Description:
    """Return a description of any earlier format in the current one."""
    for version in range(description["format"], FORMAT):
        description = _STEPS[version](description) | {"format": version + 1}
    return description
