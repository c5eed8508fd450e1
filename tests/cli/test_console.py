"""What a run says, and how it ends when it is stopped."""

import logging
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import PROJECT, cli, edited, make_embeddings, new_process, quick_settings, refusal, train

from sceneviews.cli import console, settings_help
from sceneviews.experiments import preparation, results, run

NOT_UTF8 = os.fsdecode(b"caf\xe9")


def test_a_run_names_its_classes_and_device_before_the_slow_work(monkeypatch):
    monkeypatch.setattr(preparation, "extract", lambda *arguments: sys.exit(9))
    outcome = cli("train", *quick_settings(make_embeddings(classes=2, names=["bus", "park"]), "device=cpu"))
    assert outcome.status == 9
    assert "Found 72 clips in 2 classes: bus (36), park (36).\nComputing on the CPU" in outcome.err


def test_a_run_ends_by_saying_what_the_baseline_is_and_where_the_model_is():
    said = train(make_embeddings(), "model=mcca", folder="my run").out
    assert "The baseline is" in said and "my run/model" in said and "sceneviews predict 'my run' " in said


def test_the_only_warnings_that_a_run_shows_are_those_of_the_users_own_code(manifest):
    Path("noisy.py").write_text(
        "import warnings, sceneviews\nwarnings.warn('mind me')\nclass Noisy(sceneviews.SVM):\n    pass\n"
    )
    outcome = train(manifest, "classifier=svm", "classifier._target_=noisy.Noisy", runner=new_process)
    warned = [line for line in outcome.err.splitlines() if "Warning" in line]
    assert len(warned) == 1 and warned[0].endswith("UserWarning: mind me")
    assert not any(chatter in outcome.err for chatter in ("GPU available", "`Trainer", "Tip:", "Seed set"))


@pytest.mark.parametrize("variable", ["SLURM_PROCID", "RANK", "LOCAL_RANK", "NODE_RANK"])
def test_only_the_first_rank_logs(variable, monkeypatch, capsys):
    for rank in "01":
        monkeypatch.setenv(variable, rank)
        with console.speaking():
            logging.getLogger("sceneviews.any").info("rank %s", rank)
    assert capsys.readouterr().err == "rank 0\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(
    ("owner", "stage", "flags"),
    [(preparation, "check", []), (run, "evaluate", []), (run, "evaluate", ["-m"]), (results.Results, "write", [])],
)
def test_a_signal_at_any_stage_ends_the_command_plainly(owner, stage, flags, number, monkeypatch):
    def survive(*arguments):
        pytest.fail("the command set no handler")

    earlier = signal.signal(number, survive)
    try:
        monkeypatch.setattr(owner, stage, lambda *arguments: signal.raise_signal(number))
        outcome = cli("train", *flags, *quick_settings(make_embeddings(), "model=mcca", "output_dir=run"))
        assert signal.getsignal(number) is survive
    finally:
        signal.signal(number, earlier)
    assert outcome.status == 128 + number and f"error: stopped by {number.name}" in outcome.err
    assert not list(Path("run").rglob("metrics.json")) and not list(Path("run").rglob("model.json"))


def test_sigterm_to_the_first_of_two_ranks_ends_both():
    Path("stopper.py").write_text(
        "import signal, pytorch_lightning\n"
        "class Stop(pytorch_lightning.Callback):\n"
        "    def on_train_batch_end(self, trainer, *rest):\n"
        "        if trainer.is_global_zero:\n"
        "            signal.raise_signal(signal.SIGTERM)\n"
    )
    typed = ["model=mvldan", "device=cpu", "trainer.devices=2", "callbacks.stop._target_=stopper.Stop"]
    outcome = new_process("train", *quick_settings(make_embeddings(), *typed))
    assert outcome.status == 143 and outcome.err.count("stopped by SIGTERM") == 1 and "Traceback" not in outcome.err


def test_a_library_cannot_turn_a_signal_into_success(monkeypatch):
    def swallow(*arguments):
        try:
            signal.raise_signal(signal.SIGTERM)
        except KeyboardInterrupt:
            sys.exit(0)

    monkeypatch.setattr(preparation, "check", swallow)
    assert cli("train", *quick_settings(make_embeddings())).status == 143


def test_names_that_are_not_utf8_spoil_neither_a_run_nor_a_message(manifest):
    def copy_into_classes(rows):
        for number, row in enumerate(rows):
            label = NOT_UTF8 if row["label"] == "cafe" else row["label"]
            (folder := Path(NOT_UTF8, label)).mkdir(parents=True, exist_ok=True)
            (folder / f"{NOT_UTF8}{number}.wav").write_bytes(Path(row["filename"]).read_bytes())

    edited(manifest, copy_into_classes)
    settings = ["dataset=folders", f"dataset.root={NOT_UTF8}", "features=logmel", "views=none", "model=none"]
    outcome = train(None, *settings, folder=f"{NOT_UTF8}-run")
    assert "caf\\xe9 (15)" in outcome.err and "caf\\xe9-run" in outcome.out
    assert all("caf\\xe9" in row["filename"] for row in outcome.predictions)
    assert "caf\\xe9-run holds" in refusal("train", *settings, f"output_dir={NOT_UTF8}-run")
    assert "caf\\xe9-sweep" in cli("train", "-m", *settings, f"output_dir={NOT_UTF8}-sweep").out


@pytest.mark.parametrize(
    ("typed", "remedy"),
    [("dataset.path=clips.csv", "dataset=embeddings or dataset=manifest"), ("logger.offline=true", "logger=wandb")],
)
def test_a_setting_of_another_choice_names_that_choice(typed, remedy):
    assert f"It needs {remedy}." in refusal("train", typed)


def test_help_imports_no_heavy_library_and_has_an_example_of_each_main_command():
    script = (
        "import atexit, sys; from sceneviews.cli import main\n"
        "atexit.register(lambda: print('Heavy:', {'torch', 'numpy', 'hydra', 'pydantic'} & set(sys.modules)))\n"
        "main(['train', '--help']); main(['--help'])"
    )
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert said.endswith("Heavy: set()\n") and "hydra/sweeper=search" in said and "paper2/kmcca" in said
    for name in ("zero-shot", "evaluate", "compare", "review", "embed", "export"):
        assert f"  sceneviews {name} " in said


def test_help_explains_every_group_that_offers_a_choice():
    choices = [path.relative_to(PROJECT / "conf") for path in PROJECT.glob("conf/*/**/*.yaml")]
    groups = {path.parent.as_posix() if path.parts[0] == "hydra" else path.parts[0] for path in choices}
    assert groups - {"trainer", "callbacks"} == set(settings_help.GROUPS)
