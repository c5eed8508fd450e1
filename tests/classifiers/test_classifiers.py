import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from support import planted_views

from sceneviews import KNN, MLP, SVM, Blend, Fusion, Logistic, NaiveBayes
from sceneviews.classifiers import pairs

(ROWS,), LABELS = planted_views(1, 400, classes=5, noise=2)
VARIANCE = ROWS[:250].var(0).sum()


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (SVM(C=0.01), SVC(C=0.01, kernel="linear")),
        (SVM(relative_c=2, kernel="rbf", gamma=1), SVC(C=2, gamma=1 / VARIANCE)),
        (KNN(), KNeighborsClassifier()),
        (KNN(1, "cosine"), KNeighborsClassifier(1, metric="cosine")),
        (NaiveBayes(), GaussianNB()),
        (Logistic(1e-2), LogisticRegression(C=1 / (1e-2 * 250 * VARIANCE), tol=1e-8)),
    ],
)
def test_labels_equal_scikit_learns(ours, theirs):
    found, expected = (model.fit(ROWS[:250], LABELS[:250]).predict(ROWS[250:]) for model in (ours, theirs))
    assert np.array_equal(found, expected)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_svm_is_the_same_without_a_kernel_matrix(kernel, monkeypatch, two_threads):
    expected = SVM(kernel=kernel).fit(ROWS, LABELS).predict_proba(ROWS)
    monkeypatch.setattr(pairs, "_MAX_KERNEL_ROWS", 10)
    np.testing.assert_allclose(SVM(kernel=kernel).fit(ROWS, LABELS).predict_proba(ROWS), expected, atol=5e-3)


@pytest.mark.parametrize(
    "model", [SVM(), SVM(kernel="rbf"), KNN(), NaiveBayes(), Logistic(), MLP(steps=60), Blend(steps=60)]
)
@pytest.mark.parametrize("classes", [2, 5])
def test_probabilities_are_sound_and_scale_free(model, classes):
    (rows,), labels = planted_views(1, classes=classes, noise=0.5)
    chances = model.fit(rows[:160], labels[:160]).predict_proba(rows[160:])
    np.testing.assert_allclose(chances.sum(1), 1)
    assert np.mean(chances.argmax(1) == labels[160:]) > 0.9
    assert np.array_equal(model.fit(1e6 * rows[:160], labels[:160]).predict(1e6 * rows[160:]), chances.argmax(1))


def test_each_fusion_is_what_its_name_says():
    (first, second, original), labels = planted_views(noise=3)
    views = {"a": torch.tensor(first), "b": torch.tensor(second)}

    def alone(rows):
        return GaussianNB().fit(rows, labels).predict_proba(rows)

    for fusion, expected in [
        (Fusion("early"), alone(np.hstack([first, second]))),
        (Fusion("mean"), alone((first + second) / 2)),
        (Fusion("late"), (alone(first) + alone(second)) / 2),
        (Fusion("view", "b"), alone(second)),
        (Fusion("view", 0, keep_original=True), (alone(first) + alone(original)) / 2),
    ]:
        fusion.fit(NaiveBayes(), views, torch.tensor(original), torch.tensor(labels))
        np.testing.assert_allclose(fusion.probabilities(views, torch.tensor(original)), expected, atol=1e-8)


@pytest.mark.parametrize(
    ("classifier", "expected"),
    [
        (SVM(C=0.01, balanced=False), [77.10, 72.78, 74.38, 74.63]),
        (KNN(1, "cosine"), [76.36, 74.32, 75.93, 75.93]),
        (NaiveBayes(), [71.05, 68.27, 69.94, 69.63]),
    ],
)
def test_paper_1s_table_on_its_own_embeddings(reference, classifier, expected):
    def load(*splits):
        rows, labels = (
            np.concatenate(
                [np.load(reference / f"data/dcase2017_embeddings/{kind}_{split}_mean.npy") for split in splits], 1
            )
            for kind in "xy"
        )
        return dict(zip(("fg", "bg"), torch.tensor(rows), strict=True)), torch.tensor(labels[0])

    (train, labels), (test, truth) = load("train", "val"), load("test")
    fusions = [Fusion("view", "fg"), Fusion("view", "bg"), Fusion("early"), Fusion("mean")]
    found = [fusion.fit(classifier, train, None, labels).probabilities(test, None).argmax(1) for fusion in fusions]
    assert [round(100 * float((labels == truth).double().mean()), 2) for labels in found] == expected
