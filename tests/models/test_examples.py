"""The parts under examples/ train, save, load and predict with no change to the package."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support import PROJECT, cli, make_embeddings, quick_settings, read_rows, refusal, train, train_refusal

from sceneviews.cli import settings
from sceneviews.experiments.recipe import Recipe
from sceneviews.experiments.tracking import Tracking

MODULE, TRAINING = "examples.my_parts", "examples.my_training"
GUIDE = (PROJECT / "docs/extending.md").read_text("utf-8")
LOSS = f"model.loss._target_={MODULE}.ContrastiveLoss"
ENCODER = f"model.encoder._target_={MODULE}.ResidualEncoder"
NO_LIGHTNING = """
import sys, sceneviews
found = sceneviews.load("run", trust=["examples"]).predict(sys.argv[1])
assert not [name for name in sys.modules if "lightning" in name]
print(*(item.label for item in found))
"""


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(PROJECT)
    monkeypatch.setenv("PYTHONPATH", str(PROJECT))


@pytest.mark.parametrize(
    ("typed", "needs_trust"),
    [
        (["model=none", f"model._target_={MODULE}.PrincipalViews", "+model.n_components=[2,8]"], True),
        (["model=mvldan", LOSS, "+model.loss.temperature=0.5"], False),
        (["model=dmcca", ENCODER, "+model.encoder.hidden=8", "model.shared_layers=1"], True),
        (["model=mcca", f"features._target_={MODULE}.BandEnergies", "features.bands=16"], True),
        (["model=mvldan", f"model._target_={TRAINING}.SgdMvLDAN", "model.momentum=0.8"], True),
    ],
    ids=["model", "loss", "encoder", "embedder", "module"],
)
def test_an_outside_part_trains_saves_and_predicts(manifest, typed, needs_trust):
    outcome = train(manifest, "views=city", *typed)
    assert outcome.metrics["accuracy"] == 1
    files = [manifest.parent / row["filename"] for row in outcome.predictions]
    if needs_trust:
        assert "--trust examples.my_" in refusal("predict", outcome.folder, *files)
    predicted = cli("predict", outcome.folder, *files, *(["--trust", "examples"] if needs_trust else []))
    for found, expected in zip(read_rows(predicted.out), outcome.predictions, strict=True):
        assert found["label"] == expected["label"]
        assert float(found["probability"]) == pytest.approx(float(expected["probability"]), abs=2e-3)


def test_train_py_takes_them_and_a_new_process_predicts_without_lightning(manifest):
    def python(*arguments):
        done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=400)
        assert done.returncode == 0 and "Warning" not in done.stderr, done.stderr
        return done.stdout

    python(
        PROJECT / "train.py", *quick_settings(manifest, "views=city", "model=mvldan", LOSS, ENCODER), "output_dir=run"
    )
    assert python("-c", NO_LIGHTNING, manifest.parent / "audio/cafe-oslo-4.wav").split() == ["cafe"]


def test_an_outside_loss_is_the_one_that_is_minimised():
    history = train(make_embeddings(), "model=mvldan", LOSS).metrics["folds"][0]["history"]
    assert history[0]["loss"] > history[-1]["loss"] > 0  # The built-in loss is negative.


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ([f"model.loss._target_={MODULE}.Missing"], "no class Missing"),
        ([LOSS, "+model.loss.heat=2"], "heat"),
        (["+model.loss.temperature=2"], "must name a class"),
        ([f"model.encoder._target_={MODULE}.ContrastiveLoss"], "cannot be made"),
        ([ENCODER, "model.hidden=[3]"], "built-in encoder"),
    ],
)
def test_a_mistake_in_naming_one_is_explained(typed, message):
    assert message in train_refusal(make_embeddings(), "model=mvldan", *typed)


def test_an_outside_module_and_callback_are_the_ones_that_run():
    from examples.my_training import SgdModule

    typed = f"model._target_={TRAINING}.SgdMvLDAN", "model.momentum=0.8"
    outcome = train(make_embeddings(), "model=mvldan", *typed, f"+callbacks.norm._target_={TRAINING}.GradientNorm")
    norms = [row for row in read_rows(outcome.folder / "logs/metrics.csv") if row["final fit/gradient_norm"]]
    assert [row["step"] for row in norms] == ["0", "1"]
    loaded = SgdModule.load_from_checkpoint(outcome.folder / "checkpoints/last.ckpt", weights_only=True)
    assert loaded.configure_optimizers().defaults["momentum"] == 0.8


def test_an_edited_embedder_does_not_get_its_old_vectors(manifest, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    source, typed = Path("edited_parts.py"), ["features._target_=edited_parts.BandEnergies", "views=none", "model=none"]
    source.write_text((PROJECT / "examples/my_parts.py").read_text())
    assert [train(manifest, *typed).metrics["extracted"] for _ in range(2)] == [45, 0]
    source.write_text(source.read_text().replace("1e-10", "1e-8"))
    assert train(manifest, *typed).metrics["extracted"] == 45


@pytest.mark.filterwarnings("ignore:.*LeafSpec")
def test_the_guides_python_runs():
    names = {}
    exec("".join(re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL)), names)
    assert names["module"](names["tensors"]).shape == (2, 300, 8)
    assert len(names["model"].history_) == 2 and names["search"].best_score_ > 0.9


def test_the_guides_commands_name_settings_that_are_accepted():
    lines = re.findall(r"^python train.py (.*)", GUIDE.replace("\\\n", ""), re.MULTILINE)
    assert len(lines) > 5
    for line in lines:
        config = settings.compose(shlex.split(line))
        Tracking(config)
        assert not Recipe.of(config).models[0].problems(classes=10)
