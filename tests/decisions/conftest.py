import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def draw():
    """Rows of two Gaussian classes, a fifth of them 'fraud'. Three columns say the same, so naive Bayes is too sure."""

    def rows(count, seed, share=0.2):
        generator = np.random.default_rng(seed)
        is_fraud = generator.random(count) < share
        signal = generator.normal(size=count) + 2 * is_fraud
        X = pd.DataFrame({name: signal + 0.1 * generator.normal(size=count) for name in "abc"})
        return X.assign(noise=generator.normal(size=count)), np.where(is_fraud, "fraud", "fair")

    return rows
