import hashlib
import json
import pickle
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from support import PROJECT, RATE, Trap, cli, read_rows, refusal, scene, write_audio

import sceneviews
from sceneviews.core.files import file_digest
from sceneviews.core.records import Stretch
from sceneviews.inference.saved_model import checksum
from sceneviews.inference.training_clips import Seen, TrainingClips


@pytest.fixture
def description(run):
    write_audio("a.wav", scene(300, 0))
    return Path(shutil.copytree(run / "model", "model"), "model.json")


def craft(path, old="", new="", **changes):
    """Change a description as someone would who knows about its checksum."""
    content = json.loads(path.read_text().replace(old, new)) | changes
    path.write_text(json.dumps(content | {"checksum": checksum(content)}))


def test_the_model_folder_is_json_and_safetensors_and_names_no_clip(description):
    assert sorted(path.name for path in description.parent.iterdir()) == ["model.json", "tensors.safetensors"]
    assert json.loads(description.read_text())["version"] == 2
    assert not any(b".wav" in path.read_bytes() for path in description.parent.iterdir())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace('"version": 2', '"version": 3'), "upgrade"),
        (lambda text: text.replace('"version": 2', '"version": 1'), "damaged"),
        (lambda text: text[:99], "damaged"),
        (lambda text: "[]", "damaged"),
        (lambda text: text.replace('"cafe"', '"cafd"'), "damaged"),
        (lambda text: text.replace("true", "false", 1), "damaged"),
        (lambda text: text.replace('"checksum"', '"checksun"'), "damaged"),
    ],
)
def test_a_damaged_description_is_refused(description, change, message):
    description.write_text(change(description.read_text()))
    assert message in refusal("predict", "model", "a.wav")


def test_other_line_ends_are_no_damage(description):
    description.write_bytes(description.read_bytes().replace(b"\n", b"\r\n"))
    assert cli("predict", "model", "a.wav").status == 0


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"cafe"', '"bus"'),
        ('"tensor": "2"', '"tensor": "1"'),
        ('"sharpness_": ', '"sharpness_": -'),
        ('"threshold_": ', '"threshold_": -'),
        ('"site_"', '"sitf_"'),
        ('"classifiers_"', '"classifiers"'),
        ('"bands": 2', '"bands": 3'),
    ],
)
def test_damage_to_a_description_of_format_1_is_found_without_a_checksum(old, new):
    with zipfile.ZipFile(PROJECT / "tests/stored/0.1.0.zip") as archive:
        archive.extractall(members=[name for name in archive.namelist() if name.startswith("runs/nap/model/")])
    path = Path("runs/nap/model/model.json")
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    message = refusal("predict", "runs/nap", write_audio("a.wav", scene(300, 0)))
    assert "damaged" in message or "cannot be loaded" in message


def test_a_pickle_in_place_of_the_tensors_is_not_run_even_with_a_right_checksum(description):
    trap = pickle.dumps(Trap())
    Path("model/tensors.safetensors").write_bytes(trap)
    assert "belongs to another model" in refusal("predict", "model", "a.wav")
    craft(description, sha256=hashlib.sha256(trap).hexdigest())
    assert "deserializing" in refusal("predict", "model", "a.wav")
    assert not Path("sprung").exists()


def test_an_outside_class_is_imported_only_when_it_is_trusted(description, monkeypatch):
    Path("own_embedder.py").write_text(
        "import pathlib, sceneviews\npathlib.Path('imported').touch()\nclass Mine(sceneviews.LogMel): pass\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    craft(description, '"LogMel"', '"own_embedder.Mine"')
    assert "--trust own_embedder" in refusal("predict", "model", "a.wav")
    assert "--trust own_embedder" in refusal("predict", "model", "a.wav", "--trust", "another")
    assert not Path("imported").exists()
    assert read_rows(cli("predict", "model", "a.wav", "--trust", "own_embedder").out)[0]["label"] == "bus"
    assert sceneviews.load("model", trust=True).predict(scene(900, 0), RATE)[0].label == "cafe"
    del sys.modules["own_embedder"]


def test_a_model_recognises_its_training_clips_and_no_test_clip(run, manifest):
    trained_on = sceneviews.load(run).saved.trained_on
    for row in read_rows(manifest):
        expected = Seen.SAME_AUDIO if row["split"] == "train" else Seen.NEVER
        assert trained_on.seen(file_digest(manifest.parent / row["filename"])) == expected


def test_stretches_are_told_from_other_stretches_of_their_file():
    night, other = "ab" * 32, "cd" * 32
    clips = TrainingClips.from_tensors(*TrainingClips.of([(night, Stretch(10, 20))]).to_tensors())
    assert clips.seen(night, Stretch(19, 25)) == clips.seen(night) == Seen.SAME_AUDIO
    assert clips.seen(night, Stretch(20, 25)) == Seen.SAME_FILE
    assert clips.seen(other, Stretch(10, 20)) == Seen.NEVER
