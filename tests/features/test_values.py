import numpy as np
import pandas as pd
import pytest
import torch
from scipy import fft, signal
from sklearn import preprocessing

import ptpattern as pp


def output(step, X, y=None):
    return step.fit_transform(X, y).numpy()


def encoded(step, X, y, query=None):
    classifier = pp.Classifier(pp.NaiveBayes(), [step]).fit(X, y)
    rows = classifier.schema_.encode(X if query is None else query, warn=False)
    return classifier.module_[:-1](rows).tolist()


@pytest.mark.parametrize(
    ("step", "peer"),
    [
        (pp.Center(), preprocessing.StandardScaler(with_std=False)),
        (pp.Standardize(), preprocessing.StandardScaler()),
        (pp.RangeScale(-1, 3), preprocessing.MinMaxScaler((-1, 3))),
        (pp.RobustScale(), preprocessing.RobustScaler()),
        (pp.Log(), preprocessing.FunctionTransformer(lambda x: np.sign(x) * np.log1p(abs(x)))),
        (pp.Log(offset=9), preprocessing.FunctionTransformer(lambda x: np.log(9 + x))),
        (pp.Polynomial(3), preprocessing.PolynomialFeatures(3, include_bias=False)),
        (pp.Polynomial(3, True), preprocessing.PolynomialFeatures(3, include_bias=False, interaction_only=True)),
    ],
    ids=lambda step: type(step).__name__,
)
def test_the_step_agrees_with_scikit_learn(step, peer, blobs):
    X = blobs[0].copy()
    X[::7, 1] = np.nan if step.takes_gaps else 0

    np.testing.assert_allclose(output(step, X), peer.fit_transform(X), atol=1e-12)


@pytest.mark.parametrize("width", [15, 32])
def test_signal_steps_match_scipy(width):
    X = np.random.default_rng(0).normal(size=(5, width))
    spectrum, (b, a) = fft.rfft(X), signal.butter(3, [0.2, 0.5], "bandpass")
    pairs = [
        (pp.DFT(), abs(spectrum)),
        (pp.DFT("power", 4), abs(spectrum[:, :4]) ** 2),
        (pp.DFT("complex"), np.hstack([spectrum.real, spectrum.imag])),
        (pp.DCT(), fft.dct(X, norm="ortho")),
        (pp.DCT(4), fft.dct(X, norm="ortho")[:, :4]),
        (pp.Filter([1, -2, 1]), signal.lfilter([1, -2, 1], 1, X)),
        (pp.Filter(b, a), signal.lfilter(b, a, X)),
        (pp.Filter(cutoff=[0.2, 0.5], band="bandpass", order=3), signal.lfilter(b, a, X)),
    ]
    for step, expected in pairs:
        np.testing.assert_allclose(output(step, X), expected, atol=1e-10, err_msg=repr(step))


@pytest.mark.parametrize("shape", [(300_000, 6), (8, 30)])
def test_pca_matches_an_svd_down_to_its_smallest_component(shape):
    generator = np.random.default_rng(0)
    turn = np.linalg.qr(generator.normal(size=(shape[1],) * 2))[0]
    X = generator.normal(size=shape) * np.logspace(0, -8, shape[1]) @ turn + 5
    u, values, _ = np.linalg.svd(X - X.mean(0), full_matrices=False)
    found = output(step := pp.PCA(6, whiten=True), X)

    np.testing.assert_allclose(step.variances_, values[:6] ** 2 / len(X), rtol=1e-5)
    np.testing.assert_allclose(abs(found), abs(u[:, :6]) * len(X) ** 0.5, atol=1e-4)


def test_pca_keeps_the_fewest_components_that_explain_a_share():
    X = np.vstack([np.diag([3.0, 2, 1]), -np.diag([3.0, 2, 1])])

    assert [output(pp.PCA(share), X).shape[1] for share in (0.6, 0.9, 0.95)] == [1, 2, 3]


def test_the_fisher_projection_whitens_within_the_classes_and_sorts_by_separation(blobs):
    scatter = pp.scatter_matrices(output(pp.FisherProjection(), *blobs), blobs[1])

    np.testing.assert_allclose(scatter.within / 120, np.eye(2), atol=1e-6)
    assert scatter.between[0, 0] > scatter.between[1, 1] > 1e6 * abs(scatter.between[0, 1])


def test_linear_shifts_then_rotates_then_scales():
    np.testing.assert_allclose(
        output(pp.Linear(shift=[1, 0], rotate=90, scale=[1, 3]), [[3.0, 0]]), [[0, 6]], atol=1e-12
    )


def test_a_radial_basis_is_one_at_its_centre_and_gaussian_around_it():
    np.testing.assert_allclose(output(pp.RadialBasis(2, width=2), [[0.0], [2]]), [[1, np.exp(-0.5)], [np.exp(-0.5), 1]])


def test_the_lectures_colours_have_its_three_encodings():
    X, y = pd.DataFrame({"colour": ["red", "green", "blue"]}), [0, 1, 1]
    fuzzy = {"red": [1, 0.5, 0, 0, 0], "green": [0, 0.5, 1, 0.5, 0], "blue": [0, 0, 0, 0.5, 1]}

    assert encoded(pp.Ordinal({"colour": {"red": -1, "green": 0, "blue": 1}}), X, y) == [[-1], [0], [1]]
    assert encoded(pp.Ordinal({"colour": ["green", "red", "blue"]}), X, y) == [[1], [0], [2]]
    assert encoded(pp.OneHot(), X, y, pd.DataFrame({"colour": ["red", "pink"]})) == [[0, 0, 1], [0, 0, 0]]
    assert encoded(pp.Fuzzy(fuzzy), X, y) == list(fuzzy.values())
    with pytest.raises(pp.InputError, match="no entry for 'blue'"):
        encoded(pp.Fuzzy({"red": [1], "green": [0]}), X, y)


@pytest.mark.parametrize(("strategy", "value"), [("mean", 4), ("median", 2), ("zero", 0)])
def test_missing_values_are_filled_and_marked(strategy, value):
    assert output(pp.FillGaps(strategy, indicators=True), [[1], [2], [9], [np.nan]])[2:].tolist() == [
        [9, 0],
        [value, 1],
    ]


def dropped(step, X, y):
    classifier = pp.Classifier(pp.LDA(), [step]).fit(X, y)
    return next(each for each in classifier.features_ if isinstance(each, type(step))).dropped_


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_planted_combinations_are_found_whatever_their_units(mixed, dtype):
    X = mixed[0][["a", "c", "d"]]
    X = X.assign(sum=1e6 * (X["a"] + X["c"]), tiny=1e-9 * mixed[0]["b"].fillna(0), copy=X["d"] * 2 + 7).astype(dtype)
    with pytest.warns(pp.Note, match="drops '(sum|copy)'"):
        assert set(dropped(pp.DropRedundant(), X, mixed[1])) == {"sum", "copy"}


def test_redundant_columns_go_in_the_order_of_the_lectures_greedy_search():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(80, 7)) @ generator.normal(size=(7, 7))
    Z, left = (X - X.mean(0)) / X.std(0), list(range(7))

    def error(without):
        rest = Z[:, [column for column in left if column != without]]
        return np.linalg.norm(rest @ np.linalg.pinv(rest) @ Z - Z)

    while len(left) > 3:
        left.remove(min(left, key=error))

    assert pp.DropRedundant(keep=3).fit(X).kept_ == left


@pytest.mark.parametrize("size", [150, 3000])
def test_planted_noise_is_found_and_a_difference_in_spread_is_not_noise(size):
    generator = np.random.default_rng(0)
    y = np.arange(size) % 2
    noise = generator.normal(size=(size, 4))
    X = pd.DataFrame(noise * [1, 1, 1e6, 1], columns=["mean", "spread", "noise", "sparse"])
    X = X.assign(mean=noise[:, 0] + 1.5 * y, spread=noise[:, 1] * (1 + 4 * y), sparse=y * (noise[:, 3] > 0.5) * 1.0)
    X["tree"] = generator.choice(["oak", "elm"], size)

    assert set(dropped(pp.DropIrrelevant(), X, y)) == {"noise", "tree"}


def test_constant_columns_are_dropped_by_name(mixed):
    assert dropped(pp.DropConstant(), mixed[0].assign(k=0.7, tiny=1e-12 * mixed[0]["a"]), mixed[1]) == {
        "k": "it is constant"
    }


def test_the_perceptron_solves_xor_once_it_is_lifted():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]

    assert pp.Classifier(pp.Perceptron(epochs=50)).fit(X, y).score(X, y) < 1
    assert pp.Classifier(pp.Perceptron(), [pp.Polynomial(2)]).fit(X, y).score(X, y) == 1


def test_a_lift_beyond_memory_is_refused_before_it_is_made():
    with pytest.raises(pp.InputError, match=r"polynomial.*GB.*degree"):
        pp.Polynomial(6).fit(torch.rand(10, 300))
