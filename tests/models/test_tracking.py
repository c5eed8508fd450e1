"""Lightning's side of a run, from the command line: Trainer settings, callbacks, loggers and stopping."""

import io
import os
import signal
import sys
from pathlib import Path

import pytest
import torch
from pytorch_lightning import Callback
from support import PROJECT, cli, make_embeddings, new_process, quick_settings, read_rows, train, train_refusal

from sceneviews import MvLDANModule, SceneviewsError
from sceneviews.cli import settings
from sceneviews.experiments.tracking import Tracking

DEEP = "model=mvldan"


class Watch(Callback):
    """Records each fit's Trainer. With `send`, a signal's name, it stops the final fit once, in its third epoch."""

    trainers = []  # noqa: RUF012

    def __init__(self, send=None):
        self.send = send

    def on_fit_start(self, trainer, module):
        self.trainers.append(trainer)

    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        due = trainer.current_epoch == 2 and trainer.datamodule.validation is None
        if self.send and due and not Path("stopped").exists():
            Path("stopped").touch()
            os.kill(os.getpid(), getattr(signal, self.send))


WATCH = f"+callbacks.watch._target_={__name__}.Watch"


def curve(folder, name):
    return [(int(row["step"]), float(row[name])) for row in read_rows(folder / "logs/metrics.csv") if row.get(name)]


@pytest.fixture
def trainers():
    Watch.trainers.clear()
    return Watch.trainers


def test_trainer_settings_reach_every_fit(trainers):
    typed = ["trainer.max_epochs=3", "trainer.precision=bf16-mixed", "+trainer.gradient_clip_val=1"]
    outcome = train(make_embeddings(), DEEP, "model.epochs=10", "model.min_steps=40", WATCH, *typed)
    found = {(item.global_step, item.precision, item.gradient_clip_val) for item in trainers}
    assert len(trainers) >= 2 and found == {(3 * 4, "bf16-mixed", 1)}
    assert [step for step, _ in curve(outcome.folder, "final fit/loss")] == [0, 1, 2]
    assert MvLDANModule.load_from_checkpoint(outcome.folder / "checkpoints/last.ckpt", weights_only=True).history


@pytest.mark.parametrize(("typed", "steps"), [("trainer.fast_dev_run=true", 1), ("+trainer.max_steps=25", 25)])
def test_other_bounds_on_a_fit(trainers, typed, steps):
    train(make_embeddings(), DEEP, "model.patience=9", WATCH, typed)
    assert trainers[0].global_step == steps and trainers[-1].global_step <= steps


def test_lightnings_own_callbacks_work_though_the_final_fit_has_no_validation_data(trainers):
    stop, keep = "+callbacks.stop", "+callbacks.keep"
    outcome = train(
        make_embeddings(),
        DEEP,
        WATCH,
        "model.epochs=10",
        f"{stop}={{_target_:pytorch_lightning.callbacks.EarlyStopping,monitor:validation_loss,patience:2,min_delta:9}}",
        f"{keep}._target_=pytorch_lightning.callbacks.ModelCheckpoint",
    )
    assert [item.current_epoch for item in trainers] == [3, 3]
    assert len(list(outcome.folder.glob("fits/final-fit/checkpoints/*.ckpt"))) == 1


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("+trainer.max_epoch=3", "Did you mean trainer.max_epochs?"),
        ("trainer.max_epochs=many", "valid integer"),
        ("trainer.max_epochs=0", "untrained"),
        ("trainer.max_epochs=-4", "max_epochs"),
        ("trainer.precision=12", "bf16-mixed"),
        ("+trainer.accumulate_grad_batches=0", "at least 1"),
        ("+trainer.accelerator=gpu device=cpu", "device=cuda"),
        ("+trainer.logger=false", "logger=tensorboard"),
        ("trainer.precision=32 model.precision=bfloat16", "only one"),
        ("trainer.max_epochs=3 model=mcca", "no effect"),
        ("+callbacks.mine._target_=nowhere.Mine", "no module nowhere"),
        ("+callbacks.mine._target_=torch.nn.ReLU", "Callback"),
        ("+callbacks.mine=3", "names no class"),
        (f"{WATCH} +callbacks.watch.colour=red", "colour"),
        ("+callbacks.a={_target_:pytorch_lightning.callbacks.EarlyStopping,monitor:val_loss}", "validation_loss"),
        ("+logger.service=paper", "tensorboard"),
    ],
)
def test_bad_settings_are_refused_before_any_work(typed, message):
    model = [] if "model=" in typed else [DEEP]
    config = settings.compose([*model, *typed.replace("+logger", "logger").split()])
    with pytest.raises(SceneviewsError) as refused:
        Tracking(config)
    assert message in str(refused.value)


def test_each_choice_of_logger_names_its_own_service():
    for path in (PROJECT / "conf/logger").glob("*.yaml"):
        assert Tracking(settings.compose([f"logger={path.stem}"])).tracker.service == path.stem


def test_a_logger_that_is_not_installed_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    assert "pip install" in train_refusal(make_embeddings(), DEEP, "logger=wandb")


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT"])
def test_a_stopped_run_says_so_and_resumes_with_all_its_curves(name, trainers):
    path, typed = make_embeddings(), [DEEP, "model.epochs=4", "trainer.checkpoint_seconds=0", WATCH]
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    stopping = [*typed, f"+callbacks.watch.send={name}"]
    stopped = cli("train", *quick_settings(path, *stopping), "output_dir=run")
    assert stopped.status in (130, 143) and "takes it up again" in stopped.err
    assert handlers == [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]

    trainers.clear()
    resumed = train(path, *stopping, folder="run")
    assert [bool(item.ckpt_path) for item in trainers] == [True]
    unbroken = train(path, *typed)
    for file in ("logs/metrics.csv", "model/tensors.safetensors"):
        assert (resumed.folder / file).read_bytes() == (unbroken.folder / file).read_bytes()


def test_a_fit_shows_a_progress_bar_only_on_a_terminal(monkeypatch):
    from sceneviews import MvLDAN

    for terminal in (True, False):
        monkeypatch.setattr(sys, "stdout", screen := io.StringIO())
        screen.isatty = lambda terminal=terminal: terminal
        MvLDAN(epochs=2, min_steps=0).fit([torch.randn(20, 3)], torch.arange(20) % 2)
        assert "Fit, epoch 2 of 2" in screen.getvalue() if terminal else screen.getvalue() == ""


def test_tensorboard_gets_each_fits_curves_from_step_zero_and_the_results():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    outcome = train(make_embeddings(), DEEP, "logger=tensorboard", "model.dropout=[0.1,0.2]")
    events = EventAccumulator(str(outcome.folder / "tensorboard")).Reload()
    for name in (
        "validation fit/validation_accuracy",
        "validation fit/loss",
        "validation fit 2/loss",
        "final fit/loss",
    ):
        assert [event.step for event in events.Scalars(name)] == [0, 1]
    assert events.Scalars("accuracy")[0].value == pytest.approx(outcome.metrics["accuracy"])
    assert "Confusion matrix" in events.Tags()["images"]


def wandb_records(path):
    from wandb.proto.wandb_internal_pb2 import Record

    content, place, payload = path.read_bytes(), 7, b""
    while place + 7 <= len(content):  # LevelDB's log: blocks of 32 KiB, and records with a header of 7 bytes.
        if (left := -place % 32768 or 32768) < 7:
            place += left
            continue
        length, kind = int.from_bytes(content[place + 4 : place + 6], "little"), content[place + 6]
        payload += content[place + 7 : place + 7 + length]
        place += 7 + length
        if kind in (1, 4):
            yield Record.FromString(payload)
            payload = b""


def test_each_job_is_one_finished_wandb_run_in_one_group(monkeypatch):
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("WANDB_CACHE_DIR", "WANDB_DATA_DIR", "WANDB_CONFIG_DIR"):
        monkeypatch.setenv(name, str(Path("wandb-home").absolute()))
    typed = quick_settings(make_embeddings(), "model=mcca,kmcca,dmcca", "logger=wandb", "logger.offline=true")
    outcome = new_process("train", "-m", *typed, "output_dir=sweep")
    assert outcome.status == 0 and "Warning" not in outcome.err, outcome.err
    files = list(Path("sweep").glob("*/wandb/offline-run-*/*.wandb"))
    assert len(files) == 3
    for path in files:
        records = list(wandb_records(path))
        rows = [{item.key or item.nested_key[0]: item.value_json for item in record.history.item} for record in records]
        assert {record.run.run_group for record in records if record.HasField("run")} == {"sweep"}
        assert [record.exit.exit_code for record in records if record.HasField("exit")] == [0]
        assert {"accuracy", "baseline_accuracy", "eigenvalue", "Confusion matrix"} <= set().union(*rows)
        steps = [int(row["trainer/global_step"]) for row in rows if "final fit/loss" in row]
        assert steps == (list(range(10)) if "dmcca" in str(path) else [])
        assert "trainer/global_step" in {record.metric.step_metric for record in records}
        assert "model" in {item.key for record in records for item in record.config.update}
