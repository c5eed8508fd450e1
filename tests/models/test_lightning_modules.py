"""The LightningModules alone, and the estimators' fits under Lightning."""

import gc
import os
import signal
import warnings
import weakref
from pathlib import Path

import numpy as np
import pytest
import pytorch_lightning as lightning
import torch
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint
from pytorch_lightning.loggers import CSVLogger
from support import QUICK, planted_views, read_rows
from torch import nn

from sceneviews import DeepMCCA, DeepMCCAModule, MvLDAN, MvLDANLoss, MvLDANModule, PairedViews, SceneviewsError
from sceneviews.models.base import Training

SILENT = {"enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}


def unequal_views():
    views, labels = planted_views(2, width=30, classes=3)
    return [views[0][:, :20], views[1]], np.array(["bus", "cafe", "park"])[labels]


class Noisy(nn.Sequential):
    def __init__(self, inputs, outputs):
        super().__init__(nn.Linear(inputs, 16), nn.BatchNorm1d(16), nn.Dropout(0.3), nn.Linear(16, outputs))


class Epochs(lightning.Callback):
    """Lists the epochs that begin, and fails in the one that `fail_in` names."""

    begun, fail_in = [], None

    def on_train_epoch_start(self, trainer, module):
        self.begun.append(trainer.current_epoch)
        if trainer.current_epoch == self.fail_in:
            raise OSError


@pytest.fixture
def resumable(monkeypatch):
    monkeypatch.setattr(Epochs, "begun", [])
    return Training(callbacks=[{"_target_": f"{__name__}.Epochs"}], checkpoints=Path("saved"), checkpoint_seconds=0)


@pytest.mark.parametrize("kind", [MvLDANModule, DeepMCCAModule])
def test_a_module_trains_logs_and_reloads_under_a_users_trainer(kind):
    views, labels = unequal_views()
    data = PairedViews([view[:180] for view in views], labels[:180], ([view[180:] for view in views], labels[180:]))
    module, best = kind(widths=np.array([20, 30]), classes=np.int64(3)), ModelCheckpoint(monitor="validation_loss")
    stop = EarlyStopping("validation_accuracy", mode="max", patience=4)
    trainer = lightning.Trainer(max_epochs=40, callbacks=[stop, best], logger=CSVLogger("logs"), **SILENT)
    trainer.fit(module, data)
    rows = read_rows(Path(trainer.logger.log_dir, "metrics.csv"))
    losses = [float(row["loss"]) for row in rows if row["loss"]]
    assert len(losses) == len(module.history) < 40 and losses[-1] < losses[0] and stop.best_score > 0.9

    loaded = kind.load_from_checkpoint(best.best_model_path, weights_only=True)
    (scores,) = trainer.validate(loaded, datamodule=data, verbose=False)
    assert scores["validation_loss"] == pytest.approx(best.best_model_score.item())
    assert loaded([torch.tensor(view).float() for view in views]).shape[:2] == (2, 240)


def test_a_module_takes_a_users_own_loader_encoders_and_loss():
    views, labels = unequal_views()
    pairs = [([view[row].astype("float32") for view in views], row % 3) for row in range(len(labels))]

    def parts():
        return {"encoder": [Noisy(20, 4), Noisy(30, 4)], "loss": MvLDANLoss(ridge=3)}

    module, trainer = MvLDANModule([20, 30], 3, **parts()), lightning.Trainer(max_epochs=3, logger=False, **SILENT)
    trainer.fit(module, *[torch.utils.data.DataLoader(pairs, 60)] * 2)
    assert module.history[-1]["validation_loss"] < module.history[0]["validation_loss"]
    loaded = MvLDANModule.load_from_checkpoint(
        trainer.checkpoint_callback.best_model_path, weights_only=True, **parts()
    )
    inputs = [torch.tensor(view).float() for view in views]
    assert torch.equal(loaded.eval()(inputs), module.eval()(inputs))


@pytest.mark.parametrize(
    ("module", "message"), [(MvLDANModule([20, 31], 3), "are .20, 30. wide"), (MvLDANModule([20, 30], 4), "hold 3")]
)
def test_a_module_that_does_not_fit_the_data_says_why(module, message):
    with pytest.raises(SceneviewsError, match=message):
        lightning.Trainer(max_epochs=1, logger=False, **SILENT).fit(module, PairedViews(*unequal_views()))


def test_a_fit_is_silent_and_leaves_its_inputs_and_the_random_state_alone(capfd):
    views, labels = unequal_views()
    views = [view.astype("float32") for view in views]
    copies, state = [view.copy() for view in views], torch.get_rng_state()
    with warnings.catch_warnings(action="error"):
        for validation in (None, (views, labels)):
            MvLDAN(patience=1, **QUICK).fit(views, labels, validation, Training(checkpoints=Path("saved")))
    assert capfd.readouterr() == ("", "") and [path.name for path in Path().iterdir()] == ["saved"]
    assert all(map(np.array_equal, views, copies)) and torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    "model",
    [MvLDAN(), DeepMCCA(), MvLDAN(patience=3), MvLDAN(encoder={"_target_": f"{__name__}.Noisy"})],
    ids=["MvLDAN", "DeepMCCA", "patience", "own encoder"],
)
def test_a_stopped_fit_resumes_to_the_same_result(model, resumable, monkeypatch):
    (views, labels), model = unequal_views(), model.clone(epochs=4, min_steps=0)
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(Epochs, "fail_in", 2)
        model.clone().fit(views, labels, (views, labels), resumable)
    resumed, finished = (model.clone().fit(views, labels, (views, labels), resumable) for _ in range(2))
    assert Epochs.begun == [0, 1, 2, 2, 3]
    unbroken = model.clone().fit(views, labels, (views, labels))
    for found in (resumed, finished):
        assert found.history_ == unbroken.history_ and found.best_epoch_ == unbroken.best_epoch_
        assert np.array_equal(found.transform(views), unbroken.transform(views))


def test_no_other_fit_takes_up_a_checkpoint(resumable, monkeypatch):
    (views, labels), model = unequal_views(), MvLDAN(epochs=1, min_steps=0, patience=1)
    first, second = (([view[half] for view in views], labels[half]) for half in (slice(120), slice(120, None)))
    clipped = Training({"gradient_clip_val": 1}, resumable.callbacks, checkpoints=resumable.checkpoints)
    fits = [
        (views, labels, first, resumable),
        (views, labels, second, resumable),
        (views, labels, (first[0], np.roll(first[1], 1)), resumable),
        (views, labels, None, resumable),
        ([-view for view in views], labels, first, resumable),
        (views, labels, first, clipped),
    ]
    for arguments in [*fits, *fits]:
        model.clone().fit(*arguments)
    monkeypatch.setattr("sceneviews.__version__", "9.9")
    model.fit(*fits[0])
    assert len(Epochs.begun) == len(fits) + 1


def test_an_edit_to_the_base_class_of_a_users_loss_makes_a_new_fit(resumable, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("loss_base.py").write_text("import sceneviews\nclass Base(sceneviews.MvLDANLoss): pass\n")
    Path("loss_child.py").write_text("import loss_base\nclass Child(loss_base.Base): pass\n")
    model = MvLDAN(epochs=1, min_steps=0, loss={"_target_": "loss_child.Child"})
    for _ in range(2):
        model.fit(*unequal_views(), training=resumable)
    assert Epochs.begun == [0]
    Path("loss_base.py").write_text("import sceneviews\nclass Base(sceneviews.DeepMCCALoss): pass\n")
    model.fit(*unequal_views(), training=resumable)
    assert Epochs.begun == [0, 0]


def test_a_damaged_checkpoint_only_costs_the_fit(resumable):
    (views, labels), model = unequal_views(), MvLDAN(epochs=1, min_steps=0)
    expected = model.fit(views, labels, training=resumable).transform(views)
    next(Path("saved").iterdir()).write_bytes(b"cut")
    assert np.array_equal(model.fit(views, labels, training=resumable).transform(views), expected)


def test_a_fits_copy_of_the_views_is_freed_when_it_ends():
    copies = []

    class Watch(lightning.Callback):
        def on_train_start(self, trainer, module):
            copies.append(weakref.ref(trainer.datamodule.views))

    views, labels = unequal_views()
    gc.disable()
    try:
        MvLDAN(**QUICK).fit(views, labels, (views, labels), Training(callbacks=[Watch()]))
        assert [copy() is None for copy in copies] == [True]
    finally:
        gc.enable()


def test_early_stopping_keeps_the_best_epoch():
    views, labels = planted_views(noise=0.1)
    model = MvLDAN(epochs=50, min_steps=0, patience=2).fit(views, labels, (views, labels))
    assert len(model.history_) == model.best_epoch_ + 2 < 50
    assert np.array_equal(model.clone(**model.learnt_settings()).fit_transform(views, labels), model.transform(views))


@pytest.mark.parametrize(("precision", "dtype"), [("bfloat16", torch.bfloat16), ("auto", torch.float32)])
def test_the_precision_that_is_asked_for_is_used_on_small_layers(precision, dtype):
    found = set()

    class Watch(lightning.Callback):
        def on_train_start(self, trainer, module):
            self.hook = module.encoder.register_forward_hook(lambda _, inputs, outputs: found.add(outputs.dtype))

        def on_train_end(self, trainer, module):
            self.hook.remove()

    MvLDAN(precision=precision, **QUICK).fit(*unequal_views(), training=Training(callbacks=[Watch()]))
    assert found == {dtype}


@pytest.mark.parametrize("precision", ["64-true", "bf16-true"])
def test_a_trainer_may_cast_the_whole_module(precision):
    views, labels = unequal_views()
    model = MvLDAN(**QUICK).fit(views, labels, (views, labels), Training({"precision": precision}))
    assert model.history_[-1]["validation_accuracy"] > 0.9 and model.weights_[0].dtype == torch.float32


@pytest.mark.parametrize(("number", "ending"), [(signal.SIGTERM, SystemExit), (signal.SIGINT, KeyboardInterrupt)])
def test_a_signal_ends_a_fit_as_a_failure(number, ending):
    class Send(lightning.Callback):
        def on_train_epoch_end(self, trainer, module):
            os.kill(os.getpid(), number)

    with pytest.raises(ending) as stop:
        MvLDAN(**QUICK).fit(*unequal_views(), training=Training(callbacks=[Send()]))
    assert getattr(stop.value, "code", 143) == 143


def test_a_fit_that_diverges_says_so():
    class Endless(nn.Module):
        def forward(self, outputs, labels):
            return outputs.mean() * torch.inf

    with pytest.raises(SceneviewsError, match="diverged"):
        MvLDAN(loss=Endless(), **QUICK).fit(*unequal_views())
