import tracemalloc

import numpy as np
import pytest
from sklearn.datasets import make_blobs, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel
from sklearn.preprocessing import KernelCenterer
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from vicinal.tagging import Hierarchy, MaxMarginRegression

EXACTLY = {"preimage": "nearest", "tol": 1e-4, "max_iter": 20_000}


@parametrize_with_checks(
    [MaxMarginRegression(), MaxMarginRegression(kernel="precomputed", preimage="nearest")]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"kernel": "linear"}, {"kernel": "linear"}),
        ({"kernel": "gaussian", "sigma": 2}, {"kernel": "rbf", "gamma": 1 / 8}),
        ({"kernel": "polynomial", "sigma": 2}, {"kernel": "poly", "gamma": 1 / 4, "coef0": 1}),
    ],
)
def test_two_classes_are_an_svm(ours, theirs):
    X, y = make_classification(160, 5, weights=[0.7], flip_y=0.1, random_state=0)
    peer = SVC(C=0.5, tol=1e-6, **theirs).fit(X[:100], y[:100])
    model = MaxMarginRegression(C=0.5, bias=True, normalize=False, **EXACTLY, **ours)
    model.fit(X[:100], y[:100])
    margins = model.project(X[100:]) @ [-(0.5**0.5), 0.5**0.5]
    np.testing.assert_allclose(margins, peer.decision_function(X[100:]), atol=5e-3)
    np.testing.assert_array_equal(model.predict(X[100:]), peer.predict(X[100:]))


def tagged_rows(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    noisy = X + 0.2 * rng.normal(size=X.shape)
    return X, [{"a/up" if a > 0 else "a/down"} | ({"b"} if b > 0.5 else set()) for a, b, _ in noisy]


def unit_outputs(y, embedding):
    tree = Hierarchy(set().union(*y))
    rows = dict(zip(tree.nodes, tree.embedding(*embedding), strict=True))
    psi = np.array([sum(rows[tag] for tag in tags) for tags in y], float)
    psi -= psi.mean(axis=0)
    return psi / np.linalg.norm(psi, axis=1, keepdims=True)


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("embedding", [(0, 1, 0.5), (-0.2, 1, 1)])
@pytest.mark.parametrize("memory", [2**30, 4 * 60 * 16], ids=["matrix", "features"])
def test_primal_and_dual_objectives_meet(bias, embedding, memory):
    X, y = tagged_rows(60)
    # This kernel has rank 10, so 15 landmarks lose nothing.
    settings = {"kernel": "polynomial", "degree": 2, "sigma": 1, "normalize": False, "C": 0.5}
    model = MaxMarginRegression(
        bias=bias, embedding=embedding, memory=memory, **settings, **EXACTLY
    )
    alpha, psi = model.fit(X, y).dual_coef_, unit_outputs(y, embedding)
    outputs = polynomial_kernel(X, degree=2, gamma=1) @ (alpha[:, None] * psi)
    square = alpha @ (psi * outputs).sum(axis=1)
    slack = np.maximum(1 - (psi * (outputs + model.intercept_)).sum(axis=1), 0)
    assert square / 2 + slack.sum() / 2 == pytest.approx(alpha.sum() - square / 2, rel=1e-3)
    assert model.n_iter_ < 20_000
    assert (alpha.min(), alpha.max()) == (0, 0.5)
    assert (np.abs(alpha @ psi).max() < 1e-3) == bias
    np.testing.assert_allclose(model.project(X), outputs + model.intercept_, atol=2e-3)


def test_normalizing_centers_the_feature_space_and_gives_unit_length():
    X, y = make_blobs(60, centers=3, cluster_std=3, random_state=0)
    centered = KernelCenterer().fit_transform(rbf_kernel(X, gamma=1 / 18))
    kernel = centered / np.sqrt(np.outer(centered.diagonal(), centered.diagonal()))
    np.testing.assert_allclose(
        MaxMarginRegression(sigma=3, **EXACTLY).fit(X, y).project(X),
        MaxMarginRegression(kernel="precomputed", **EXACTLY).fit(kernel, y).project(kernel),
        atol=1e-3,
    )


def test_it_warns_when_it_doesnt_converge():
    with pytest.warns(ConvergenceWarning, match="2 sweeps"):
        MaxMarginRegression(max_iter=2, C=100).fit(*tagged_rows(100))


def test_past_its_memory_it_holds_no_square_matrix():
    X, y = tagged_rows(6000)
    model = MaxMarginRegression(memory=2**21, preimage="nearest", tol=0.1)
    model.fit(X[:1000], y[:1000])  # compiles
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2 * 4 / 5
    assert model.score(*tagged_rows(500, 1)) > 0.8


def test_the_learned_preimage_gives_combinations_never_seen():
    X = np.random.default_rng(0).uniform(-1, 1, (800, 3))
    Y = (X > 0).astype(int)
    unseen = Y.all(axis=1)
    new = X[(X > 0.3).all(axis=1)]
    for preimage, share in [("learned", (0.3, 1)), ("nearest", (0, 0))]:
        model = MaxMarginRegression(kernel="linear", preimage=preimage).fit(X[~unseen], Y[~unseen])
        assert share[0] <= model.predict(new).all(axis=1).mean() <= share[1]
