"""The test error of `compare`'s winner, beside gradient boosting with its defaults."""

from collections.abc import Iterator
from functools import partial

from sklearn.ensemble import HistGradientBoostingClassifier

import ptpattern as pp
from benchmarks.race import Row, Setting, spelt
from benchmarks.tables import public

_TABLES = ["vowel", "optdigits", "letter", "satimage", "dna", "adult", "spambase", "waveform"]


def rows(setting: Setting) -> Iterator[Row]:
    for name, (x, y, x_test, y_test) in public(setting.data, _TABLES):
        seconds, comparison = setting.timed(partial(pp.compare, x, y, device=str(setting.device)))
        symbolic = dict.fromkeys(x.select_dtypes(exclude="number"), "category")
        boosting = HistGradientBoostingClassifier(random_state=0).fit(x.astype(symbolic), y)
        yield {
            "table": name,
            "winner": f"{comparison.winner} {comparison.table['params'][0]}".strip(),
            "time": spelt(seconds),
            "test error": f"{1 - comparison.best.score(x_test, y_test):.2%}",
            "gradient boosting": f"{1 - boosting.score(x_test.astype(symbolic), y_test):.2%}",
        }
