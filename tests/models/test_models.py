from pathlib import Path

import numpy as np
import pytest
import scipy.linalg
import sklearn.base
import torch
from support import QUICK, planted_views, relative_error

import sceneviews
from sceneviews import KMCCA, MCCA, DeepMCCA, MvLDAN, SceneviewsError
from sceneviews.core.linalg import generalised_eigh
from sceneviews.models import networks, objectives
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
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(SceneviewsError, match=message):
        call(planted_views()[0])


def batch(views=3, width=5):
    outputs, labels = planted_views(views, 28, width)
    return torch.tensor(np.stack(outputs)), torch.nn.functional.one_hot(torch.tensor(labels))


def mvldan_values(outputs, members):
    problem = objectives.mvldan_problem(objectives.moments(outputs, members), 4, len(outputs), 1e-2, 1.0)
    return generalised_eigh(*problem, 3, vectors=False)[0]


def test_the_mvldan_loss_agrees_with_scipy():
    """Each view's outputs go in its own block of a long vector, whose ordinary scatter matrices are B and C."""
    outputs, members = batch()
    long, labels = scipy.linalg.block_diag(*outputs.numpy()), np.tile(members.argmax(1).numpy(), 3)
    centres = np.stack([long[labels == label].mean(0) for label in range(4)])[labels]
    between, within = ((rows.T @ rows) for rows in (centres - long.mean(0), long - centres))
    cross = np.hstack(outputs.numpy()).T @ np.hstack(outputs.numpy()) - long.T @ long
    expected = scipy.linalg.eigvalsh(between + 1e-2 * cross, within + np.eye(15))[::-1][:3]
    found = mvldan_values(outputs, members)
    np.testing.assert_allclose(found, expected, rtol=1e-10)
    margin = (expected[0] + expected[1]) / 2 - expected[2]
    assert objectives.mvldan_loss(found, margin).item() == pytest.approx(-expected[1:].mean())


def test_the_dmcca_loss_agrees_with_scipy():
    outputs, members = batch()
    within = sum(np.cov(view.T) for view in outputs.numpy())
    between = (np.cov(outputs.numpy().sum(0).T) - within) / 2
    expected = scipy.linalg.eigvalsh(between, 0.7 * within + 0.3 * np.trace(within) / 5 * np.eye(5))[::-1]
    found = objectives.dmcca_eigenvalues(objectives.moments(outputs, members), 4, 3, 0.3)
    np.testing.assert_allclose(found, expected, rtol=1e-7)


LOSSES = [
    lambda outputs, members: objectives.mvldan_loss(mvldan_values(outputs, members), 1.0),
    lambda outputs, members: objectives.mvldan_loss(mvldan_values(outputs, members), None),
    lambda outputs, members: objectives.dmcca_eigenvalues(objectives.moments(outputs, members), 4, 2, 0.1).mean(),
]


@pytest.mark.parametrize("loss", LOSSES)
def test_gradients_are_right_and_finite_at_repeated_eigenvalues(loss):
    outputs, members = batch(2, 4)
    assert torch.autograd.gradcheck(loss, (outputs.requires_grad_(), members))
    symmetric = members.double().expand(2, -1, -1).clone().requires_grad_()
    assert torch.autograd.grad(loss(symmetric, members), symmetric)[0].isfinite().all()


def test_the_networks_together_equal_each_alone():
    weights, biases = networks.initial_layers(3, [6, 5, 4, 2], 1, torch.manual_seed(0))
    inputs = torch.randn(3, 7, 6)
    for view, found in enumerate(networks.forward(inputs, weights, biases)):
        torch.testing.assert_close(
            found, ((inputs[view] @ weights[0][0]).relu() @ weights[1][view]).relu() @ weights[2][view]
        )


@pytest.mark.parametrize("repair", [False, True])
@pytest.mark.parametrize("size", [1, 10, 500])
def test_every_batch_is_full_and_holds_every_class(repair, size):
    labels = torch.tensor([0] * 20 + [1] * 2 + [2] * 9)
    data = PairedViews(torch.arange(31.0).expand(2, -1)[..., None].contiguous(), labels, size, repair=repair)
    batches = list(data.epoch(0))
    for inputs, members in batches:
        assert members.sum(0).tolist() == [data.per_class] * 3 and data.per_class >= 2
        assert (labels[inputs[..., 0].long()] == members.argmax(1)).all()
    assert any(not torch.equal(*inputs) for inputs, _ in batches) == repair


def test_a_batch_smaller_than_the_latent_size_is_enlarged():
    found, truth = labels_of(MvLDAN(batch_size=1, **QUICK), *planted_views())
    assert np.mean(found == truth) > 0.9


@pytest.mark.parametrize("kind", [MvLDAN, DeepMCCA])
def test_a_stopped_fit_resumes_to_the_same_result(kind):
    (views, labels), model, epochs = planted_views(), kind(epochs=4, min_steps=0), []

    def stop_in_the_third(record):
        epochs.append(record["epoch"])
        if epochs == [1, 2, 3]:
            raise OSError

    training = Training(checkpoints=Path("checkpoints"), checkpoint_seconds=0, on_epoch=stop_in_the_third)
    with pytest.raises(OSError):
        model.clone().fit(views, labels, training=training)
    assert "state_dict" in torch.load(next(Path("checkpoints").iterdir()), weights_only=True)
    resumed = model.clone().fit(views, labels, training=training)
    assert epochs == [1, 2, 3, 3, 4]
    assert np.array_equal(resumed.transform(views), model.fit_transform(views, labels))
    model.clone().fit([2 * view[::-1] for view in views], labels, training=training)
    assert epochs[5:] == [1, 2, 3, 4]


def test_early_stopping_keeps_the_best_epoch():
    views, labels = planted_views(noise=0.1)
    model = MvLDAN(epochs=50, min_steps=0, patience=2).fit(views, labels, (views, labels))
    assert len(model.history_) == model.best_epoch_ + 2 < 50
    assert np.array_equal(model.clone(**model.learnt_settings()).fit_transform(views, labels), model.transform(views))
