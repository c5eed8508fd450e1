import numpy as np
import pytest
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from support import planted_views

from sceneviews.evaluation.label_doubt import label_doubts


def planted(**sizes):
    (rows,), labels = planted_views(views=1, **sizes)
    return torch.tensor(rows).float(), torch.tensor(labels), np.arange(len(labels)) // sizes["classes"] % 5


@pytest.mark.parametrize("width", [24, 600])
def test_swapped_labels_come_first_with_their_true_class(width):
    rows, labels, folds = planted(rows=400, width=width, classes=8, noise=0.7)
    swapped, given = np.arange(0, 400, 21), labels.clone()
    given[swapped] = (labels[swapped] + 3) % 8
    doubts = label_doubts(rows, given, folds)
    assert set(doubts.ranking()[: len(swapped)]) == set(swapped)
    assert doubts.rival[swapped].tolist() == labels[swapped].tolist()
    assert doubts.rival_probability[swapped].mean() > 0.9 and np.median(doubts.label_probability) > 0.9


def test_the_odds_are_those_of_scikit_learns_discriminant_analysis():
    rows, labels, folds = planted(rows=100, width=6, classes=2, noise=2)
    peer = LinearDiscriminantAnalysis("lsqr", 0.3).fit(rows[folds != 0], labels[folds != 0])
    expected = peer.decision_function(rows[folds == 0]) * (1 - 2 * labels[folds == 0].numpy())
    ratios = label_doubts(rows, labels, folds).odds[folds == 0] / expected
    assert ratios.min() > 0 and ratios == pytest.approx(ratios[0], rel=1e-2)


def test_a_class_in_a_single_fold_is_not_judged():
    rows, labels, folds = planted(rows=60, width=6, classes=3)
    folds[labels == 1] = 2
    doubts = label_doubts(rows, labels, folds)
    assert np.isnan(doubts.odds).tolist() == (labels == 1).tolist()
    assert (labels[doubts.ranking()[-20:]] == 1).all()


def test_constant_features_give_even_odds():
    doubts = label_doubts(torch.ones(8, 300), torch.arange(8) % 2, np.arange(8) // 2)
    assert doubts.label_probability.tolist() == [0.5] * 8
