import numpy as np
import onnxruntime
import pandas as pd

import ptpattern as pp


def as_feed(session, X):
    """Return a table's columns as a caller without ptpattern would give them."""

    def vector(column, kind):
        if kind == "tensor(string)":
            return np.array(["" if pd.isna(cell) else str(cell) for cell in column], dtype=object)
        is_date = column.dtype.kind == "M"
        return ((column - pd.Timestamp(0)).dt.total_seconds() if is_date else column).to_numpy(np.float64)

    return {given.name: vector(X[given.name], given.type) for given in session.get_inputs()}


def answers_of_the_graph(classifier, X, folder):
    pp.export_onnx(classifier, folder / "m.onnx", inputs="columns")
    session = onnxruntime.InferenceSession(folder / "m.onnx")
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, as_feed(session, X)), strict=True))
