"""The support vector machine with many classes, and the form in which release 0.1.0 saved it."""

from itertools import combinations

import numpy as np
import pytest
import torch
from sklearn.svm import SVC

from sceneviews import SVM
from sceneviews.classifiers import pairs, svm
from sceneviews.core.storing import dump, restore


def clusters(sizes, width):
    random, labels = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    centres = random.normal(size=(len(sizes), width))
    return (
        centres[labels] + random.normal(size=(len(labels), width)),
        labels,
        centres + random.normal(size=centres.shape),
    )


@pytest.mark.parametrize(("kernel", "width"), [("linear", 4), ("linear", 60), ("rbf", 8)])
def test_margins_equal_libsvms_for_classes_of_any_size(kernel, width, monkeypatch):
    monkeypatch.setattr(pairs, "_SHARED_CALL_ROWS", 100)
    monkeypatch.setattr(svm, "_MARGINS_IN_CACHE", 2**16)
    rows, labels, fresh = clusters([3, 90, 1, *range(2, 24), 70, 5], width)
    ours = SVM(C=0.5, kernel=kernel).fit(rows, labels)
    theirs = SVC(
        C=0.5, kernel=kernel, gamma=0.5 / rows.var(0).sum(), class_weight="balanced", decision_function_shape="ovo"
    )
    first, second = np.triu_indices(len(fresh), 1)
    margins = torch.cat([*ours._margins(torch.tensor(fresh) - ours.mean_)])[first, second].T
    np.testing.assert_allclose(margins, theirs.fit(rows, labels).decision_function(fresh), atol=0.02)


@pytest.mark.parametrize(("sizes", "most_calls"), [([10] * 1_000, 132), ([20] * 150, 12), ([500] + [9] * 300, 23)])
def test_few_small_calls_cover_every_pair_about_once(sizes, most_calls):
    calls = [sorted(call.large + call.small) for call in pairs._calls(sizes)]
    solved = [pair for call in calls for pair in combinations(call, 2)]
    assert len(set(solved)) == len(sizes) * (len(sizes) - 1) // 2
    assert len(solved) < 1.5 * len(set(solved)) and len(calls) <= most_calls
    assert max(sum(sizes[label] for label in call) for call in calls) < 1_200


def test_the_saved_state_grows_with_rows_and_classes_not_with_pairs():
    rows, labels, _ = clusters([4] * 100, 200)
    tensors = {}
    dump(SVM().fit(rows, labels), tensors)
    assert sum(tensor.numel() for tensor in tensors.values()) < 2 * len(rows) * (100 + 200)


def test_an_rbf_machine_saved_by_the_first_release_gives_its_margins():
    support = torch.tensor([[0.0], [1.0], [2.0], [3.0]])  # Of the classes 0, 1, 1 and 2.
    places = torch.tensor([[0, 0, 0, 1, 1, 2, 2], [0, 1, 2, 0, 3, 2, 3]])
    duals, intercepts = torch.tensor([1, -0.25, -0.75, 2, -2, 3, -3]), torch.tensor([0.1, 0.2, 0.3])
    state = {"classes_": [0, 1, 2], "mean_": torch.zeros(1), "variance_": 1.0, "intercepts_": intercepts}
    tensors = {}
    state = dump(state | {"support_": support, "places_": places, "duals_": duals}, tensors)
    loaded = restore({"kind": "SVM", "settings": {"dict": {"kernel": "rbf"}}, "state": state}, tensors)
    rows = torch.tensor([[0.2], [1.4], [2.9]])
    by_pair = torch.zeros(3, 4).index_put(tuple(places), duals) @ (-0.5 * (support - rows.T) ** 2).exp()
    torch.testing.assert_close(torch.cat([*loaded._margins(rows)])[[0, 0, 1], [1, 2, 2]], by_pair + intercepts[:, None])
    assert loaded.predict(rows).tolist() == [0, 1, 2]
