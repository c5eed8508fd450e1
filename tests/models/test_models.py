import logging

import numpy as np
import pytest
import scipy.linalg
import sklearn.base
import torch
from pytorch_lightning import Callback
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import QUICK, planted_views, relative_error

import sceneviews
from sceneviews import KMCCA, MCCA, DeepMCCA, DeepMCCALoss, MvLDAN, MvLDANLoss, SceneviewsError, ViewEncoder
from sceneviews.core.linalg import generalised_eigh
from sceneviews.models.base import Training
from sceneviews.models.batches import PairedViews

MODELS = [MCCA(), KMCCA(), KMCCA(kernel="poly"), KMCCA(kernel="linear"), DeepMCCA(**QUICK), MvLDAN(**QUICK)]
every_model = pytest.mark.parametrize(
    "model", MODELS, ids=lambda model: type(model).__name__ + getattr(model, "kernel", "")
)


def labels_of(model, views, labels):
    """The last third is held out."""
    cut = len(labels) * 2 // 3
    rows = np.hstack(model.clone().fit([view[:cut] for view in views], labels[:cut]).transform(views))
    assert np.isfinite(rows).all()
    return sceneviews.KNN().fit(rows[:cut], labels[:cut]).predict(rows[cut:]), labels[cut:]


def mcca_matrices(views, shrinkage):
    centred = [view - view.mean(0) for view in views]
    own = scipy.linalg.block_diag(*(view.T @ view for view in centred))
    right = (1 - shrinkage) * own + shrinkage * np.eye(len(own))
    return np.hstack(centred).T @ np.hstack(centred) - own + right, right


@pytest.mark.parametrize("width", [12, 150])  # Solved whole, and by Lanczos.
def test_mcca_solves_its_eigenproblem(width):
    views, _ = planted_views(width=width)
    model = MCCA(3, shrinkage=0.5, scale_free=False).fit(views)
    left, right = mcca_matrices(views, 0.5)
    np.testing.assert_allclose(model.eigenvalues_, scipy.linalg.eigvalsh(left, right)[::-1][:3], rtol=1e-9)
    weights = np.vstack(model.weights_)
    assert relative_error(left @ weights, right @ weights * model.eigenvalues_.numpy()) < 1e-6


def test_mcca_with_unequal_views_wider_than_they_are_long():
    views = [view[:, :width] for view, width in zip(planted_views(rows=20, width=50)[0], (50, 7, 30), strict=True)]
    expected = scipy.linalg.eigvalsh(*mcca_matrices(views, 0.5))[::-1][:3]
    np.testing.assert_allclose(MCCA(3, shrinkage=0.5, scale_free=False).fit(views).eigenvalues_, expected, rtol=1e-8)


def test_repairing_equals_the_fit_on_every_pairing_within_classes():
    (first, second), labels = planted_views(2, rows=24, width=4)
    left, right = np.nonzero(labels[:, None] == labels)
    expected = MCCA(3).fit([first[left], second[right]]).eigenvalues_
    np.testing.assert_allclose(MCCA().fit([first, second], labels).eigenvalues_, expected, rtol=1e-8)


def test_linear_kernel_mcca_equals_mcca():
    views, _ = planted_views(rows=40, width=60)
    found, expected = (
        model.fit_transform(views)[0] for model in (KMCCA(3, 0.5, False, kernel="linear", rank=50), MCCA(3, 0.5, False))
    )
    assert relative_error(np.abs(found), np.abs(expected)) < 1e-4


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_a_kernel_finds_what_linear_mcca_cannot(kernel):
    signal = np.random.default_rng(0).normal(size=(400, 1))
    views = [signal, signal**2]
    assert np.corrcoef(np.hstack(KMCCA(1, 0.01, kernel=kernel).fit_transform(views)).T)[0, 1] > 0.95
    assert np.corrcoef(np.hstack(MCCA(1).fit_transform(views)).T)[0, 1] < 0.3


@every_model
def test_models_find_the_classes_at_any_scale_or_offset(model):
    views, labels = planted_views()
    found, truth = labels_of(model, views, labels)
    assert np.mean(found == truth) > 0.95
    for changed in ([view * 1e6 for view in views], [view + 100 for view in views]):
        assert np.array_equal(labels_of(model, changed, labels)[0], found)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_a_constant_does_not_move_a_kernel_projection(kernel):
    views, _ = planted_views()
    found = [
        KMCCA(kernel=kernel).fit([view[:150] + shift for view in views]).transform_view(views[1][150:] + shift, 1)
        for shift in (0, 50)
    ]
    assert relative_error(*found) < 1e-5


@every_model
@pytest.mark.parametrize("rows", [240, 18])
def test_constant_and_duplicated_columns_and_few_rows(model, rows):
    views, labels = planted_views(rows=rows, classes=2, noise=0.2)
    found, truth = labels_of(model, [np.hstack([view, view, np.full((rows, 3), 7.0)]) for view in views], labels)
    assert np.array_equal(found, truth)


@every_model
def test_scikit_learns_manner(model):
    views, labels = planted_views()
    names = np.array(list("wxyz"))[labels]
    fitted, again = (sklearn.base.clone(model).fit(views, names) for _ in range(2))
    projected = fitted.transform(views)
    assert [view.shape for view in projected] == [(240, 3)] * 3
    assert np.array_equal(projected, again.transform(views))
    assert relative_error(fitted.transform_view(torch.tensor(views[2][:1]), 2), projected[2][:1]) < 1e-5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda views: MCCA().fit(views[:1]), "at least 2 views"),
        (lambda views: MCCA().fit([views[0], views[1][:9]]), "same number of rows"),
        (lambda views: MCCA().fit([views[0], views[1] * np.nan]), "NaN"),
        (lambda views: MCCA().transform(views), "not fitted"),
        (lambda views: MCCA().fit(views).transform([view[:, :3] for view in views]), "12 columns"),
        (lambda views: MvLDAN().fit(views), "needs class labels"),
        (lambda views: MCCA().fit(np.hstack(views)), "set view_widths"),
        (lambda views: MCCA(view_widths=(12, 12)).fit(np.hstack(views)), "add up to 24"),
        (lambda views: MCCA().fit(views).transform_view(views[0], 3), "no view 3"),
        (lambda views: MCCA().fit(views, None, ([view[:, :2] for view in views], None)), "validation views must be"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(SceneviewsError, match=message):
        call(planted_views()[0])


def batch(views=3, width=5):
    outputs, labels = planted_views(views, 28, width)
    return torch.tensor(np.stack(outputs)), torch.tensor(labels)


def mvldan_values(outputs, classes):
    loss = MvLDANLoss(1e-2)
    problem = loss.eigenproblem(loss.sums(outputs, classes, classes.unique()))
    return generalised_eigh(*problem, 3, vectors=False)[0]


def test_the_mvldan_loss_agrees_with_scipy():
    """Each view's outputs go in its own block of a long vector, whose ordinary scatter matrices are B and C."""
    outputs, classes = batch()
    long, labels = scipy.linalg.block_diag(*outputs.numpy()), np.tile(classes.numpy(), 3)
    centres = np.stack([long[labels == label].mean(0) for label in range(4)])[labels]
    between, within = ((rows.T @ rows) for rows in (centres - long.mean(0), long - centres))
    cross = np.hstack(outputs.numpy()).T @ np.hstack(outputs.numpy()) - long.T @ long
    expected = scipy.linalg.eigvalsh(between + 1e-2 * cross, within + np.eye(15))[::-1][:3]
    found = mvldan_values(outputs, classes)
    np.testing.assert_allclose(found, expected, rtol=1e-10)
    margin = (expected[0] + expected[1]) / 2 - expected[2]
    assert MvLDANLoss(1e-2, margin=margin)(outputs, classes).item() == pytest.approx(-expected[1:].mean())


def test_the_dmcca_loss_agrees_with_scipy():
    outputs, _ = batch()
    within = sum(np.cov(view.T) for view in outputs.numpy())
    between = (np.cov(outputs.numpy().sum(0).T) - within) / 2
    values, vectors = scipy.linalg.eigh(between, 0.7 * within + 0.3 * np.trace(within) / 5 * np.eye(5))
    found = DeepMCCALoss(0.3).eigenvalues(DeepMCCALoss().sums(outputs))
    np.testing.assert_allclose(found, values[::-1], rtol=1e-7)
    correlations = np.diag(vectors.T @ between @ vectors) / np.diag(vectors.T @ within @ vectors)
    assert DeepMCCALoss(0.3, "correlations")(outputs).item() == pytest.approx(-correlations.mean())


LOSSES = [MvLDANLoss(1e-2, margin=1.0), MvLDANLoss(1e-2), DeepMCCALoss(), DeepMCCALoss(0.9, "correlations")]


@pytest.mark.parametrize("loss", LOSSES)
def test_gradients_are_right_and_finite_at_repeated_eigenvalues(loss):
    outputs, classes = batch(2, 4)
    assert torch.autograd.gradcheck(loss, (outputs.requires_grad_(), classes))
    symmetric = torch.nn.functional.one_hot(classes).double().expand(2, -1, -1).clone().requires_grad_()
    assert torch.autograd.grad(loss(symmetric, classes), symmetric)[0].isfinite().all()


def test_the_networks_together_equal_each_alone():
    encoder = ViewEncoder([6, 6, 6], 2, (5, 4), shared_layers=1)
    weights = encoder.weights
    inputs = torch.randn(3, 7, 6)
    for view, found in enumerate(encoder(inputs)):
        torch.testing.assert_close(
            found, ((inputs[view] @ weights[0][0]).relu() @ weights[1][view]).relu() @ weights[2][view]
        )
    torch.testing.assert_close(encoder(inputs[1:], torch.tensor([1, 2])), encoder(inputs)[1:])


@pytest.mark.parametrize("repair", [False, True])
@pytest.mark.parametrize("size", [1, 10, 500])
def test_every_batch_is_full_and_holds_every_class(repair, size):
    labels = torch.tensor([0] * 20 + [1] * 2 + [2] * 9)
    data = PairedViews([torch.arange(31.0)[:, None]] * 2, labels, batch_size=size, repair=repair)
    batches = list(data.epoch(0))
    for inputs, classes, _ in batches:
        assert classes.bincount().tolist() == [data.per_class] * 3 and data.per_class >= 2
        assert (labels[inputs[..., 0].long()] == classes).all()
    assert any(not torch.equal(*batch.views) for batch in batches) == repair


def test_a_batch_smaller_than_the_latent_size_is_enlarged():
    found, truth = labels_of(MvLDAN(batch_size=1, **QUICK), *planted_views())
    assert np.mean(found == truth) > 0.9


def test_mcca_refuses_components_that_the_classes_cannot_give():
    views, labels = planted_views()
    for model in (MCCA(8), KMCCA(8), MvLDAN(8)):
        with pytest.raises(SceneviewsError, match="at most 3"):
            model.fit(views, labels)
    assert MCCA(8, repair=False).fit_transform(views, labels)[0].shape == (240, 8)


def test_mcca_keeps_only_components_that_correlate(caplog):
    (first, second), _ = planted_views(2)
    logging.getLogger("sceneviews.models.mcca").addHandler(caplog.handler)
    model = MCCA(8).fit([first[:, :3], second])
    logging.getLogger("sceneviews.models.mcca").removeHandler(caplog.handler)
    assert model.transform_view(second, 1).shape == (240, 3) and "only 3 of the 8" in caplog.text


def test_samples_of_classes_and_views_take_the_right_rows_and_cover_them_all():
    labels = np.arange(120) % 20
    views = [np.stack([np.arange(120.0), np.full(120, number)], 1) for number in range(5)]
    batches = list(
        PairedViews(views, labels, batch_size=8, min_steps=80, classes_per_step=4, views_per_step=2).epoch(0)
    )
    for inputs, found, numbers in batches:
        assert inputs.shape == (2, 8, 2) and found.bincount().max() == 2
        assert (inputs[..., 0] % 20 == found).all() and (inputs[..., 1] == numbers[:, None]).all()
    seen = torch.cat([batch.views.flatten(0, 1) for batch in batches])
    assert len(seen[:, 0].unique()) == 120 and len(seen[:, 1].unique()) == 5


@pytest.mark.parametrize("kind", [MvLDAN, DeepMCCA])
@pytest.mark.parametrize(("views", "classes"), [(2, 150), (40, 15)])
def test_a_step_stays_small_with_many_classes_or_views(kind, views, classes):
    shapes = set()

    class Watch(Callback):
        def on_train_batch_start(self, trainer, module, batch, index):
            shapes.add((*batch.views.shape[:2], module.hparams.width))

    data, labels = planted_views(views, 3 * classes, 32, classes, noise=0.2)
    model = kind(hidden=(64,), min_steps=10, epochs=1).fit(data, labels, training=Training(callbacks=[Watch()]))
    ((step_views, rows, width),) = shapes
    assert step_views <= 12 and rows <= 192 and width <= 96
    rows = np.hstack(model.transform(data))
    assert sceneviews.KNN(1).fit(rows[:classes], labels[:classes]).score(rows[classes:], labels[classes:]) > 0.9


@pytest.mark.parametrize("model", [MCCA(), MvLDAN(**QUICK)], ids=["MCCA", "MvLDAN"])
def test_views_side_by_side_work_in_scikit_learn(model):
    views, labels = planted_views()
    joined, divided = np.hstack(views), model.clone(view_widths=(12, 12, 12))
    np.testing.assert_allclose(divided.fit_transform(joined, labels), np.hstack(model.fit_transform(views, labels)))
    pipeline, name = make_pipeline(StandardScaler(), divided, sceneviews.KNN()), type(model).__name__.lower()
    assert cross_val_score(pipeline, joined, labels, cv=2).min() > 0.9
    search = GridSearchCV(pipeline, {f"{name}__n_components": [1, 3]}, cv=2, error_score="raise").fit(joined, labels)
    assert search.best_params_ == {f"{name}__n_components": 3}
    assert make_pipeline(divided, sceneviews.KNN()).fit(views, labels).score(views, labels) > 0.9


def test_a_search_without_labels_scores_the_views_correlation():
    views, _ = planted_views()
    search = GridSearchCV(MCCA(view_widths=(12, 12, 12)), {"n_components": [8, 2]}, cv=2).fit(np.hstack(views))
    assert search.best_params_ == {"n_components": 2} and 0.5 < search.best_score_ < 1


@pytest.mark.parametrize("model", [MCCA(), KMCCA(rank=16), MvLDAN(**QUICK)], ids=["MCCA", "KMCCA", "MvLDAN"])
def test_a_projection_exports_for_any_number_of_rows(model):
    onnxruntime = pytest.importorskip("onnxruntime")
    views, labels = planted_views()
    views = [torch.tensor(view[:, :width]).float() for view, width in zip(views, (12, 7, 9), strict=True)]
    fitted = model.clone().fit(views, labels)

    class Projection(torch.nn.Module):
        def forward(self, rows):
            return fitted.transform_view(rows, 1)

    rows = {0: torch.export.Dim("rows")}
    torch.onnx.export(Projection().eval(), (views[1][:5],), "view.onnx", dynamo=True, dynamic_shapes=(rows,))
    session = onnxruntime.InferenceSession("view.onnx", providers=["CPUExecutionProvider"])
    for some in (views[1][:1], views[1].repeat(20, 1)):
        (found,) = session.run(None, {"rows": some.numpy()})
        assert relative_error(found, fitted.transform_view(some, 1)) < 1e-4
