"""Which columns of a file are the features, and which are the label, the weight, the group and the time."""

from collections.abc import Sequence

from ptpattern.data import find_column, normalized_name
from ptpattern.errors import InputError, note, option
from ptpattern.io.formats.request import LABEL_NAMES, ReadRequest
from ptpattern.schema.cells import Cells
from ptpattern.schema.schema import Schema


class ColumnPositions:
    """The names of a file's columns, and the positions of its features, label, weight, group and time.

    A position is None if the file has no such column. In a training file, the options say which column is which. A
    later file must have the features of training, which get the names that they had there.
    """

    def __init__(self, first: Cells, request: ReadRequest) -> None:
        self._request = request
        like = request.like
        self.names = list(first.names)
        self.features: dict[str, int] = {}
        if like:
            self._match_to_training(first, like)
        self.weight = self._named_by("weight")
        self.group = self._named_by("group")
        self.time = None if like else self._named_by("time")
        self.by = self._find_by()
        self.carried = list(dict.fromkeys(find_column(each, self.names, "carry") for each in request.carry))
        if self.weight is None and first.weight:
            self.weight = first.names.index(first.weight)
        self.target = self._find_target(first)
        if not like:
            non_features = (self.target, self.weight, self.group)
            self.features = {name: position for position, name in enumerate(self.names) if position not in non_features}

    def _match_to_training(self, first: Cells, like: Schema) -> None:
        """Find the features of the training schema `like`, and give them the names that they had in training."""
        if first.roles and len(like.media) == 1 and set(like.media).isdisjoint(self.names):
            # A folder's files stand for the one column of images, sound or text that training had, whatever its name.
            self.names[len(first.roles) - 1] = next(iter(like.media))
        if not (first.named and like.named):
            self.names = _names_by_position(first, like, str(self._request.options.target))
        self.features = like.locate(self.names, self._request.name)
        for name, position in self.features.items():
            self.names[position] = name

    def _named_by(self, name: str) -> int | None:
        """Return the position of the column that an option names. A file to predict need not have it."""
        request = self._request
        wanted = getattr(request.options, name)
        if wanted is None:
            return None
        if not request.like:
            return find_column(wanted, self.names, f"{request.name}: {option(name)}")
        spare = {normalized_name(own): i for i, own in enumerate(self.names) if own not in self.features}
        if normalized_name(wanted) in spare:
            return spare[normalized_name(wanted)]
        if str(wanted).removeprefix("-").isdecimal():  # A position refers to the training file's columns.
            order = request.like.order or self.names
            if -len(order) <= int(wanted) < len(order):
                return spare.get(normalized_name(order[int(wanted)]))
        return None

    def _find_by(self) -> int | None:
        """Return the position of the column `by`. If the option is a position, it refers to the training file."""
        request = self._request
        if request.options.by is None:
            return None
        wanted = str(request.options.by)
        if request.like and request.like.order and wanted.removeprefix("-").isdecimal():
            wanted = request.like.order[find_column(wanted, request.like.order, option("by"))]
        return find_column(wanted, self.names, f"{request.name}: {option('by')}")

    def _find_target(self, first: Cells) -> int | None:
        """Return the position of the label column: the one that is named, or else the likeliest if one is needed."""
        request = self._request
        target = self._named_by("target")
        if first.roles and request.like:  # a folder's classes are its subfolders, whatever training called them
            target = self.names.index("class") if "class" in self.names else None
        if target is not None and target in (self.weight, self.group, self.time):
            raise InputError(f"{self.names[target]!r} is the label, so it cannot be the weight, group or time too.")
        if target is not None or not request.labelled:
            return target
        index = [first.names.index(name) for name in first.index]
        taken = [self.weight, self.group, self.time, *self.features.values()]
        if request.like:
            known = [normalized_name(name) for name in request.like.order]
            taken += [i for i, name in enumerate(self.names) if known and normalized_name(name) not in known]
            given = request.options.target
            if len({*taken} - {None}) == len(self.names) or (given is not None and known):
                wanted = "" if given is None else f" {str(given)!r}"
                raise InputError(f"{request.name} has no label column{wanted}. Add it, or use predict for this file.")
            return _default_target(self.names, taken, index)
        taken += [find_column(each, self.names, option("drop")) for each in request.options.drop]
        target = _default_target(self.names, taken, index)
        if not first.roles:
            remedy = f"Pass {option('target')} to choose another."
            note(f"{request.name}: column {self.names[target]!r} is taken as the label. {remedy}")
        return target


def _names_by_position(first: Cells, like: Schema, target: str) -> list[str]:
    """Return training's names for a file's columns, matched by position.

    The file may have all columns of the training file, or only the features, with or without the label.
    """
    features = [field.name for field in like.fields]
    layouts = [like.order, features, [name for name in like.order if name != target], like.columns.names]
    # The model was trained on a table in memory, so the label's position is not known.
    if not like.order and len(first.names) > like.width:
        # That table came from a file without a header, whose columns are named by their positions.
        if like.named and set(features) <= set(first.names):
            return list(first.names)
        label_position = first.names.index(target) if target in first.names else like.width
        if like.named and target not in first.names:
            note(f"{first.source}: the last column is taken as the label. If not, pass {option('target')}.")
        layouts.append([*features[:label_position], target if first.named else "label", *features[label_position:]])
    names = next((layout for layout in layouts if len(layout) == len(first.names)), None)
    if names:
        return list(names)
    raise InputError(
        f"{first.source} has {len(first.names)} columns to match by position, but training had {like.width} "
        "besides the label. Give it the same columns, or a header with their names."
    )


def _default_target(names: Sequence[str], taken: Sequence[int | None], index: Sequence[int]) -> int:
    """Return the position of a column that is named like a label, or else of the last one that is free.

    Columns in `taken` are not considered, and one in `index` only if it is named like a label.
    """
    free = {normalized_name(name): position for position, name in enumerate(names) if position not in taken}
    last = max(set(free.values()) - set(index), default=0)
    return next((free[name] for name in LABEL_NAMES if name in free), last)
