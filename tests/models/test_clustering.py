import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import mixture
from sklearn.metrics import adjusted_rand_score

import ptpattern as pp

pytestmark = pytest.mark.usefixtures("form")

COVARIANCES = ["full", "tied", "diag", "spherical"]


def awkward(seed):
    """Rows with clusters, and by turns ties, an offset, far groups and float32."""
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(600, 1 + seed % 5)) + 3 * generator.integers(0, 3, (600, 1))
    x = [x, np.round(x), x + 1e6, x + 1e5 * (np.arange(600) % 2)[:, None]][seed % 4]
    return torch.tensor(x, dtype=torch.float32 if seed % 3 == 0 else torch.float64)


def test_the_lectures_example_takes_the_lectures_steps():
    model = pp.KMeans(2, init=[[2.1], [2.3]]).fit(torch.tensor([[-1.0], [-2], [0], [2], [3], [4]]))

    np.testing.assert_allclose(model.path_[:3, :, 0], [[2.1, 2.3], [-0.25, 3.5], [-1, 3]])
    assert model.history_[0] == pytest.approx(3.1**2 + 4.1**2 + 2.1**2 + 0.1**2 + 0.7**2 + 1.7**2)
    assert [*model.centers_[:, 0].tolist(), model.distortion_] == pytest.approx([-1, 3, 4], abs=1e-14)


@pytest.mark.parametrize("seed", range(12))
def test_each_step_of_kmeans_is_lloyds_and_the_distortion_never_rises(seed):
    x = awkward(seed)
    model = pp.KMeans(7, tol=0, max_iter=15, restarts=1).fit(x, seed=seed)

    assert len(model.history_) == 16
    assert (np.diff(model.history_) <= 1e-9 * model.history_[0]).all()
    for centers, moved, distortion in zip(model.path_, model.path_[1:], model.history_, strict=False):
        squares, label = (x.double()[:, None] - centers).square().sum(2).min(1)
        assert distortion == pytest.approx(float(squares.sum()), rel=1e-7)
        for k in label.unique():
            torch.testing.assert_close(moved[k], x.double()[label == k].mean(0), rtol=1e-12, atol=1e-8)


def test_total_scatter_is_within_plus_between_and_its_trace_the_distortion(blobs):
    X = blobs[0]
    model = pp.KMeans(3, tol=0, max_iter=40).fit(X)
    scatter = pp.scatter_matrices(X, model.predict(X))

    np.testing.assert_allclose(scatter.within + scatter.between, len(X) * np.cov(X.T, bias=True))
    np.testing.assert_allclose(scatter.per_class.sum(0), scatter.within)
    assert float(scatter.within.trace()) == pytest.approx(model.distortion_)


@pytest.mark.parametrize("kind", [pp.KMeans, pp.GaussianMixture])
def test_weights_count_as_repeated_rows_from_the_same_start(kind, blobs):
    X, weight = blobs[0], np.arange(120) % 3
    options = {"init": X[[1, 61, 100]], "tol": 0, "max_iter": 8}

    np.testing.assert_allclose(
        kind(3, **options).fit(X, sample_weight=weight).history_, kind(3, **options).fit(X.repeat(weight, 0)).history_
    )


@pytest.mark.parametrize("kind", [pp.KMeans, pp.GaussianMixture])
def test_restarts_are_never_worse_and_sometimes_better(kind):
    sign = 1 if kind is pp.KMeans else -1
    gains = [
        sign * np.diff([kind(8, restarts=n).fit(awkward(4), seed=seed).history_[-1] for n in (6, 1)])
        for seed in range(3)
    ]

    assert min(gains) > -1e-9 < 1e-4 < max(gains)


@pytest.mark.parametrize("covariance", COVARIANCES)
@pytest.mark.parametrize("seed", range(8))
def test_ems_likelihood_never_falls_even_where_components_collapse(covariance, seed):
    x = awkward(seed)
    model = pp.GaussianMixture(6, covariance, tol=0, max_iter=25).fit(x, seed=seed)

    assert np.diff(model.history_).min() > (-1e-5 if x.dtype == torch.float32 else -1e-8)
    assert float(model.log_prob(x).mean()) == pytest.approx(model.history_[-1], abs=1e-3)


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_em_ends_where_scikit_learns_does(covariance):
    generator = np.random.default_rng(0)
    X = (generator.normal(size=(900, 3)) + 4 * np.eye(3).repeat(300, 0)) @ (np.diag([1, 1.5, 0.8]) + 0.1)
    start = X.reshape(3, 300, 3).mean(1)
    peer = mixture.GaussianMixture(
        3, covariance_type=covariance, means_init=start, tol=1e-12, reg_covar=0, max_iter=999, random_state=0
    )
    peer.fit(X)
    model = pp.GaussianMixture(3, covariance, init=start, tol=1e-12, max_iter=999).fit(X)

    for name in ("weights_", "means_", "covariances_"):
        np.testing.assert_allclose(getattr(model, name), getattr(peer, name), atol=1e-4)
    np.testing.assert_allclose(model.log_prob(X), peer.score_samples(X), atol=1e-3)
    assert model.bic_ == pytest.approx(peer.bic(X)) == model.bic(X)


def test_one_component_in_each_class_is_qda(blobs):
    found, expected = (
        pp.Classifier(m).fit(*blobs).predict_proba(blobs[0]) for m in (pp.MixtureClassifier(1), pp.QDA())
    )

    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("kind", [pp.MixtureClassifier, pp.Prototypes])
@pytest.mark.parametrize("order", [[2, 1], {"ends": 2}])
def test_each_class_can_have_its_own_order(kind, order):
    X = np.random.default_rng(0).normal(size=(90, 1)) + np.repeat([-9, 0, 9], 30)[:, None]
    y = np.repeat(["ends", "middle", "ends"], 30)
    classifier = pp.Classifier(kind(order)).fit(X, y)

    assert classifier.score(X, y) == 1
    assert classifier.model_.slots_.tolist() == [[0, 1], [2, 3]]


@pytest.mark.parametrize("kind", [pp.MixtureClassifier, pp.Prototypes])
def test_a_small_class_gets_fewer_members_with_a_note(kind, blobs):
    with pytest.warns(pp.Note, match="class '2' has too few"):
        classifier = pp.Classifier(kind(4)).fit(blobs[0][:92], blobs[1][:92])

    assert classifier.predict(blobs[0][90:92]).tolist() == [2, 2]


@pytest.mark.parametrize("method", ["kmeans", "mixture"])
def test_the_clusterer_finds_k_and_gives_centres_in_the_users_units(method, tmp_path):
    true = np.array([[0, 0], [9000, 0], [0, 9], [9000, 9]])
    X = true.repeat(60, 0) + np.random.default_rng(0).normal(size=(240, 2)) * [700, 0.7]
    with torch.device("meta"):
        clusterer = pp.Clusterer(method, device="cpu").fit(X)
    clusterer.save(tmp_path / "m")
    loaded = pp.load(tmp_path / "m")

    assert loaded.k_ == 4
    np.testing.assert_allclose(loaded.centers_.iloc[loaded.predict(true), 1:] / [1000, 1], true / [1000, 1], atol=0.3)
    np.testing.assert_array_equal(loaded.predict(X), clusterer.labels_)


@pytest.mark.parametrize("symbols", [2, 3, 6])
def test_a_mixture_divides_by_a_category_only_where_other_columns_agree(symbols):
    generator, cluster = np.random.default_rng(symbols), np.arange(300) % 3
    numbers = pd.DataFrame(generator.normal(size=(300, 3)) + 8 * np.eye(3)[cluster], columns=list("abc"))
    unrelated = numbers.assign(kind=generator.choice(list("uvwxyz")[:symbols], 300))
    rated = numbers.assign(rating=generator.integers(symbols, size=300))
    answers = np.where(generator.random((300, 8)) < 0.1, generator.integers(3, size=(300, 8)), cluster[:, None])

    for table in unrelated, rated, np.array(["p", "q", "r"])[answers]:
        assert adjusted_rand_score(pp.Clusterer("mixture", restarts=2).fit(table).labels_, cluster) > 0.97
