"""What every classifier promises: scikit-learn's contract, export, and fairness to a rare class."""

import numpy as np
import pytest
import torch
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from support import planted_views

from sceneviews import KNN, MLP, SVM, Blend, Committee, Discriminant, Logistic, NaiveBayes, SceneviewsError
from sceneviews.core.component import candidates, create

(ROWS,), LABELS = planted_views(1, 120)
QUICK = {"steps": 25, "hidden": 32, "learning_rate": 3e-2}
EVERY_KIND = [
    SVM(),
    SVM(kernel="rbf"),
    KNN(),
    KNN(metric="cosine"),
    NaiveBayes(),
    Logistic(),
    MLP(**QUICK),
    Blend(**QUICK),
    Discriminant(),
    Committee(**QUICK),
]


@pytest.mark.filterwarnings("ignore:.*does not inherit from", "ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("classifier", EVERY_KIND, ids=lambda part: type(part).__name__)
def test_scikit_learns_own_checks_pass(classifier):
    results = check_estimator(classifier, on_fail=None)
    assert len(results) > 50
    assert {found["check_name"]: found["exception"] for found in results if found["status"] == "failed"} == {}


def test_a_classifier_works_in_a_pipeline_and_a_search():
    names = np.array(["bus", "park", "street", "tram"])[LABELS]
    search = GridSearchCV(make_pipeline(StandardScaler(), KNN()), {"knn__k": np.array([80, 3])}, cv=3).fit(ROWS, names)
    assert search.best_params_ == {"knn__k": 3} and search.score(ROWS, names) > 0.8
    assert cross_val_score(SVM(), ROWS, names, cv=3, scoring="roc_auc_ovr").min() > 0.9


def test_bad_settings_are_refused_by_create_and_by_fit():
    with pytest.raises(SceneviewsError, match=r"classifier\.k=0"):
        create(KNN, {"k": 0}, "classifier")
    with pytest.raises(SceneviewsError, match="kernel='cubic'"):
        SVM(kernel="cubic").fit(ROWS, LABELS)
    with pytest.raises(SceneviewsError, match="kernal is not a setting"):
        SVM().set_params(kernal="rbf")


def test_settings_without_effect_are_not_tuned():
    spec = {"_target_": "sceneviews.SVM", "relative_c": [0.3, 3, 30], "gamma": [1, 2], "kernel": ["linear", "rbf"]}
    assert len(candidates(spec)) == 3 + 6
    assert [(part.kernel, part.gamma) for part in candidates(spec | {"C": 0.1})] == [
        ("linear", 1),
        ("rbf", 1),
        ("rbf", 2),
    ]


@pytest.mark.parametrize(
    ("stronger", "weaker"),
    [
        (SVM(relative_c=0.3), SVM(relative_c=3)),
        (SVM(C=0.01, relative_c=9), SVM(C=0.1)),
        (SVM(kernel="rbf", gamma=0.1), SVM(kernel="rbf")),
        (KNN(9), KNN(1)),
        (Logistic(1e-2), Logistic(1e-4)),
        (MLP(dropout=0.5), MLP()),
        (Blend(penalty=1), Blend()),
    ],
)
def test_a_stronger_regulariser_is_less_flexible(stronger, weaker):
    assert stronger.flexibility < weaker.flexibility


@pytest.mark.parametrize("classifier", [SVM(), SVM(kernel="rbf"), Logistic(), MLP(**QUICK), Blend(**QUICK)])
def test_a_rare_class_is_found(classifier):
    random = np.random.default_rng(0)
    labels = np.repeat([0, 1], [1_500, 15])
    rows, fresh = random.normal(size=(len(labels), 3)) + 1.3 * labels[:, None], random.normal(size=(200, 3))
    fitted = classifier.clone().fit(rows, labels)
    assert fitted.predict(fresh + 1.3).mean() > 0.6 and fitted.predict(fresh).mean() < 0.25
    assert classifier.clone(balanced=False).fit(rows, labels).predict(fresh + 1.3).mean() < 0.35


@pytest.mark.parametrize(
    "classifier",
    [part for part in EVERY_KIND if not isinstance(part, MLP | Logistic)] + [Blend(**QUICK), Committee(**QUICK)],
)
def test_probabilities_export_to_onnx_for_any_count_of_rows(classifier):
    onnxruntime = pytest.importorskip("onnxruntime")
    rows = torch.tensor(ROWS).float()
    fitted = classifier.clone().fit(rows[:80], LABELS[:80])

    class Graph(torch.nn.Module):
        def forward(self, rows):
            return fitted.probabilities(rows)

    shapes = {"rows": {0: torch.export.Dim("count")}}
    program = torch.onnx.export(Graph().eval(), (rows[:7],), dynamic_shapes=shapes, dynamo=True, verbose=False)
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    for fresh in (rows[80:81], rows[80:]):
        (found,) = session.run(None, {"rows": fresh.numpy()})
        np.testing.assert_allclose(found, fitted.predict_proba(fresh), atol=1e-5)


@pytest.mark.parametrize("classifier", [part for part in EVERY_KIND if part.predicts_on_device])
def test_predicting_on_a_device_leaves_nothing_on_the_cpu(classifier):
    fitted = classifier.clone().fit(ROWS, LABELS).set_params(device="meta")
    found = fitted.probabilities(torch.tensor(ROWS, device="meta"))
    assert found.shape == (len(ROWS), 4) and fitted.mean_.is_cpu


@pytest.mark.gpu
@pytest.mark.parametrize("classifier", EVERY_KIND)
def test_a_gpu_gives_the_cpus_probabilities(classifier):
    found, expected = (classifier.clone(device=name).fit(ROWS, LABELS).predict_proba(ROWS) for name in ("cuda", "cpu"))
    np.testing.assert_allclose(found, expected, atol=1e-2)


def test_wide_rows_get_fewer_steps_unless_steps_are_given(monkeypatch):
    steps = []
    monkeypatch.setattr(torch.optim.AdamW, "step", lambda self: steps.append(self))
    rows = np.random.default_rng(0).normal(size=(8, 6_144))
    MLP(hidden=2).fit(rows, np.arange(8) % 2)
    assert len(steps) == 122
    MLP(hidden=2, steps=130).fit(rows, np.arange(8) % 2)
    assert len(steps) == 122 + 130
