import pandas as pd
import pytest


@pytest.fixture
def awkward(blobs):
    """A table whose names look like mathematics or markup, are wide, or are long."""
    x, y = blobs
    X = pd.DataFrame(x, columns=["$ or $5_{a", "<script>alert(1)</script>", "花瓣的长度" * 9, "long " * 30 + "name"])
    return X, pd.Series(y).map({0: "$5 to $10", 1: "</svg><b>bold", 2: "_山鸢尾"}).rename("class")
