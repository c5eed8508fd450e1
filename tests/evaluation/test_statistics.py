import numpy as np
import pytest
import torch
from sklearn.calibration import calibration_curve
from sklearn.metrics import normalized_mutual_info_score, precision_recall_fscore_support, roc_auc_score

from sceneviews.core.linalg import principal_directions
from sceneviews.evaluation import metrics, similarity

RANDOM = np.random.default_rng(0)


def test_accuracy_and_its_breakdowns():
    labels, predicted = np.array([0, 0, 0, 0, 1, 1]), np.array([0, 0, 0, 1, 2, 2])
    assert (matrix := metrics.confusion(labels, predicted, 3)).tolist() == [[3, 1, 0], [0, 0, 2], [0, 0, 0]]
    assert dict(metrics.scores(labels, predicted)) == {"accuracy": 0.5, "macro_accuracy": 0.375, "accuracy_std": None}
    assert metrics.accuracy_by(labels == predicted, np.array(list("aabbbb"))) == {"a": 1, "b": 0.25}
    assert metrics.mistakes(matrix) == [(1, 2), (0, 1)]


def test_the_interval_resamples_locations():
    """With 100 locations of 16 identical clips, there are 100 observations, not 1,600."""
    right, folds = np.arange(100).repeat(16) % 2 * 1.0, np.zeros(1600)
    assert metrics.interval(right, np.arange(1600), folds) == pytest.approx((0.4755, 0.5245), abs=0.003)
    assert metrics.interval(right, np.arange(100).repeat(16), folds) == pytest.approx((0.402, 0.598), abs=0.012)
    uneven = (np.arange(1600) < 400) * 1.0
    assert np.mean(metrics.interval(uneven, np.arange(1600), uneven)) == pytest.approx(0.5, abs=0.01)


def test_ranking_area():
    values, strange = RANDOM.integers(9, size=99), RANDOM.random(99) < 0.4
    assert metrics.ranking_area(values[strange], values[~strange]) == pytest.approx(roc_auc_score(strange, values))


def test_si_snr_cosine_and_correlation():
    time = np.linspace(0, 2 * np.pi, 1000, endpoint=False)
    assert similarity.si_snr(7 * (np.sin(time) + 0.1 * np.cos(time)) + 3, np.sin(time)) == pytest.approx(20)
    assert similarity.cosine(np.array([[1, 0], [0, 0]]), np.array([3, 3])).tolist() == pytest.approx([0.5**0.5, 0])
    pair = RANDOM.random((2, 30))
    assert similarity.correlation(*pair) == pytest.approx(np.corrcoef(pair)[0, 1])


def test_mutual_information():
    first, other = RANDOM.normal(size=(2, 1, 6400))
    assert similarity.mutual_information(first, -np.exp(first)) == pytest.approx(1)
    assert similarity.mutual_information(first, other) < 0.01
    bins = [np.argsort(np.argsort(row[0])) // 400 for row in (first, first + other)]
    assert similarity.mutual_information(first, first + other) == pytest.approx(normalized_mutual_info_score(*bins))


@pytest.mark.parametrize("shape", [(40, 6), (6, 40)])
def test_singular_values(shape):
    rows = RANDOM.normal(size=shape)
    _, values, directions = np.linalg.svd(rows - rows.mean(0), full_matrices=False)
    basis, found = principal_directions(torch.tensor(rows), 2)
    np.testing.assert_allclose(found, values[values > 1e-9])
    np.testing.assert_allclose(np.abs(directions[:2] @ basis.numpy()), np.eye(2), atol=1e-9)


@pytest.mark.parametrize("same", [True, False])
def test_pairs_cross_groups(same):
    labels, groups = np.arange(60) % 3, np.arange(60) // 20
    first, second = similarity.cross_group_pairs(labels, groups, same, 500)
    assert (
        len(first) == 500
        and (groups[first] != groups[second]).all()
        and ((labels[first] == labels[second]) == same).all()
    )


def test_precision_recall_and_f1_are_scikit_learns():
    """Class 0 is never predicted, and class 5 has no clips."""
    labels, predicted = RANDOM.integers(5, size=200), RANDOM.integers(1, 6, size=200)
    found = metrics.class_scores(metrics.confusion(labels, predicted, 6))
    expected = precision_recall_fscore_support(labels, predicted, zero_division=np.nan)
    np.testing.assert_allclose([found.precision, found.recall, found.f1, found.clips], expected)


def test_calibration_is_scikit_learns():
    probability = np.append(RANDOM.uniform(0.3, 1, 4000), 1)
    correct = RANDOM.random(len(probability)) < probability - 0.2
    found = metrics.calibration(probability, correct)
    np.testing.assert_allclose([found.accuracy, found.probability], calibration_curve(correct, probability, n_bins=10))
    assert found.error() == pytest.approx(0.2, abs=0.02)


def test_a_verdict_pools_the_probabilities_of_a_unit_that_holds_one_class():
    """Unit 7 is right although most of its clips are wrong. Unit 8 is wrong, and unit 9 holds two classes."""
    first = np.array([0.99, 0.4, 0.4, 0.3, 0.9, 0.1])
    labels, units = np.array([0, 0, 0, 0, 0, 1]), np.array([7, 7, 7, 8, 9, 9])
    assert metrics.pooled_verdicts(np.stack([first, 1 - first], 1), labels, units).tolist() == [True, False]
