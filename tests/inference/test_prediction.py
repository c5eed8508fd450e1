import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support import (
    PITCHES,
    RATE,
    Trap,
    cli,
    edited,
    make_embeddings,
    new_process,
    read_rows,
    refusal,
    scene,
    seeded_soundnet,
    train,
    write_audio,
)

import sceneviews
from sceneviews import SceneviewsError


def test_a_moved_model_in_a_new_process_repeats_the_runs_labels(manifest):
    outcome = train(edited(manifest, lambda rows: None), "features.bands=1", "audio.seconds=0.3")
    expected = outcome.predictions
    shutil.move(outcome.folder / "model", "moved")
    found = read_rows(new_process("predict", "moved", *(row["filename"] for row in expected)).out)
    assert [(row["filename"], row["label"]) for row in found] == [(row["filename"], row["label"]) for row in expected]
    np.testing.assert_allclose(*([float(row["probability"]) for row in rows] for rows in (found, expected)), atol=1e-4)


def test_files_folders_and_arrays_agree_and_run_no_rpca(run, monkeypatch):
    monkeypatch.setattr("sceneviews.separation.stems.rpca", None)
    clips = np.stack([scene(pitch, 99) for pitch in PITCHES.values()])
    paths = [write_audio(f"new/{n}.wav", clip, subtype="FLOAT") for n, clip in enumerate(clips)]
    model = sceneviews.load(run)
    found = model.predict(paths, embeddings=True)
    assert [one.label for one in found] == list(PITCHES) and found[0].embedding.shape == (4,)
    assert sum(found[0].probabilities.values()) == pytest.approx(1) and found[0].probability > 0.5
    for inputs in ("new", clips, list(clips), [np.stack([clip, clip], 1) for clip in clips]):
        assert [one.probabilities for one in model.predict(inputs, RATE)] == [one.probabilities for one in found]
    with pytest.raises(SceneviewsError, match="sample_rate"):
        model.predict(clips)


def test_stem_views_separate_at_prediction(manifest):
    model = sceneviews.load(train(manifest, "views=stems").folder)
    assert [model.predict(scene(pitch, 99), RATE)[0].label for pitch in PITCHES.values()] == list(PITCHES)


def test_a_timeline(run):
    write_audio("walk.wav", np.concatenate([scene(300, 1), scene(2100, 2), scene(900, 3, 0.6)]))
    rows = read_rows(cli("predict", run, "walk.wav", "--segment", 0.5).out)
    assert [(row["label"], row["start"], row["end"]) for row in rows] == [
        ("bus", "0.0", "0.5"),
        ("park", "0.5", "1.0"),
        ("cafe", "1.0", "1.6"),
    ]


def test_a_clip_far_from_every_class_is_unknown(run):
    model, strange = sceneviews.load(run), np.sign(scene(3, 0)) * np.random.default_rng(0).random(RATE // 2)
    assert model.predict(strange, RATE, unknown=True)[0].label == "unknown" != model.predict(strange, RATE)[0].label
    labels = [one.label for one in model.predict([scene(300, seed) for seed in range(100, 120)], RATE, unknown=True)]
    assert labels.count("bus") >= 14


def test_bad_files_are_named_and_the_rest_are_labelled(run):
    write_audio("new/good.wav", scene(300, 0))
    Path("new/bad.wav").touch()
    arguments = "predict", run, "new", "gone.wav", "--out", "labels.csv", "--embeddings", "rows.npy", "--probabilities"
    message = refusal(*arguments)
    assert "bad.wav: the file is empty" in message and "gone.wav" in message
    (row,) = read_rows(Path("labels.csv"))
    assert row["probability"] == row["probability_bus"] and np.load("rows.npy").shape == (1, 4)
    assert "--overwrite" in refusal(*arguments)


def test_adapting_to_a_site_undoes_its_offsets_and_gains():
    folder, arrays = train(make_embeddings(each=30), "model=mcca").folder, np.load("vectors.npz")
    random = np.random.default_rng(1)
    np.save("site.npy", arrays["embeddings"] * random.uniform(1, 3, 16) + random.normal(0, 9, 16))
    assert cli("adapt", folder, "site.npy", "--out", "adapted").status == 0
    plain, adapted = (read_rows(cli("predict", model, "site.npy").out) for model in (folder, "adapted"))
    before, after = (np.mean([row["label"] for row in rows] == arrays["label"]) for rows in (plain, adapted))
    assert before < 0.7 < 0.95 < after
    assert adapted[0]["adapted"] == "True" and "adapted" not in plain[0]


def test_adapting_reads_audio_and_needs_enough_of_it(run, manifest):
    assert sceneviews.load(run).adapt(manifest.parent).predict(scene(900, 99), RATE)[0].label == "cafe"
    assert "at least 20" in refusal("adapt", run, manifest.parent / "audio/bus-lyon-0.wav", "--out", "other")


def test_a_model_of_ready_embeddings_takes_vectors():
    outcome = train(path := make_embeddings(), "model=mcca")
    arrays = np.load(path)
    np.save("new.npy", arrays["embeddings"][arrays["split"] == "test"])
    assert [row["label"] for row in read_rows(cli("predict", outcome.folder, "new.npy").out)] == [
        row["label"] for row in outcome.predictions
    ]
    soundfile.write("a.wav", scene(300, 0), RATE)
    assert "not audio" in refusal("predict", outcome.folder, "a.wav")


def test_the_wrong_weights_are_an_error_and_moved_ones_can_be_named(manifest):
    folder = train(
        manifest, "features=soundnet", f"features.weights={seeded_soundnet('sound8.npy')}", "views=none"
    ).folder
    clip = manifest.parent / "audio/bus-lyon-0.wav"
    shutil.move("sound8.npy", "moved.npy")
    assert "--weights" in refusal("predict", folder, clip)
    assert "not the model's" in refusal("predict", folder, clip, "--weights", seeded_soundnet("other.npy", 1))
    assert read_rows(cli("predict", folder, clip, "--weights", "moved.npy").out)[0]["label"] == "bus"


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("model.json", lambda text: text.replace(b'"version": 2', b'"version": 3'), "upgrade"),
        ("model.json", lambda text: text[:99], "cannot be loaded"),
        ("model.json", lambda text: text.replace(b'"LogMel"', b'"os.system"'), "edited"),
        ("tensors.safetensors", lambda _: pickle.dumps(Trap()), "damaged"),
    ],
)
def test_a_crafted_or_damaged_model_is_refused(run, name, change, message):
    path = Path(shutil.copytree(run / "model", "model"), name)
    path.write_bytes(change(path.read_bytes()))
    assert message in refusal("predict", "model", write_audio("a.wav", scene(300, 0)))
    assert not Path("sprung").exists()


def test_the_model_folder_is_json_and_safetensors(run):
    assert sorted(path.name for path in (run / "model").iterdir()) == ["model.json", "tensors.safetensors"]
    assert json.loads((run / "model/model.json").read_text())["version"] == 2
