import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support import (
    PITCHES,
    RATE,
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
from sceneviews import Clip, SceneviewsError
from sceneviews.core.records import Stretch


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


def test_rows_of_several_npy_files_keep_their_files_names():
    folder, arrays = train(make_embeddings(), "model=mcca").folder, np.load("vectors.npz")
    np.save("first.npy", arrays["embeddings"][:12])
    np.save("second.npy", arrays["embeddings"][-1])
    rows = read_rows(cli("predict", folder, "first.npy", "second.npy").out)
    assert [(row["filename"], row["row"]) for row in rows[-2:]] == [("first.npy", "11"), ("second.npy", "0")]
    pooled = read_rows(cli("predict", folder, "first.npy", "--pool", "recording").out)
    assert [(row["filename"], row["label"], row["clips"]) for row in pooled] == [("first.npy", "class 0", "12")]
    np.save("narrow.npy", np.ones((2, 3)))
    assert "narrow.npy has the shape (2, 3)" in refusal("predict", folder, "first.npy", "narrow.npy")


@pytest.mark.parametrize(
    "convert",
    [
        lambda clip: (clip * 32_768).round().astype(np.int64),
        lambda clip: (clip * 32_768).round().astype(np.int16),
        lambda clip: np.stack([clip, clip], 1),
        lambda clip: np.stack([clip, -clip], 1),
        lambda clip: (np.stack([clip, -clip], 1) * 32_768).round().astype(np.int64),
    ],
    ids=["int64", "int16", "stereo", "out of phase", "int64 out of phase"],
)
def test_arrays_as_people_have_them_give_the_plain_arrays_result(run, convert):
    model = sceneviews.load(run)
    for label, pitch in PITCHES.items():
        clip = (scene(pitch, 99) * 32_768).round() / 32_768
        (found,), (expected,) = model.predict(convert(clip), RATE), model.predict(clip, RATE)
        assert found.label == label and found.distance == pytest.approx(expected.distance, rel=1e-3)


def test_a_data_sets_clips_come_back_in_their_order(run):
    walk = write_audio("walk.wav", np.concatenate([scene(pitch, 99) for pitch in PITCHES.values()]))
    stretches = [Stretch(1, 1.5), Stretch(9, 10), Stretch(0, 0.5)]
    clips = [Clip(f"walk {number}", walk, "", stretch=stretch) for number, stretch in enumerate(stretches)]
    clips.insert(1, Clip("whole", write_audio("cafe.wav", scene(900, 99)), ""))
    clips.append(Clip("gone", Path("gone.wav"), "", stretch=Stretch(0, 1)))
    errors = []
    found = sceneviews.load(run).predict_clips(clips, on_error=errors.append)
    assert [one and one.label for one in found] == ["park", "cafe", None, "bus", None]
    assert [error.partition(":")[0] for error in errors] == ["walk 1", "gone"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such names")
def test_a_file_name_that_is_not_utf8(run):
    Path("new").mkdir()
    write_audio("a.wav", scene(300, 0)).rename(os.fsdecode(b"new/caf\xe9.wav"))
    assert cli("predict", run, "new", "--out", "labels.csv").status == 0
    printed = cli("predict", run, "new").out
    assert [row["filename"] for row in read_rows(printed)] == ["new/caf\\xe9.wav"]
    assert Path("labels.csv").read_text("utf-8-sig") == printed
    assert cli("predict", run, "new", "--segment", 1, "--format", "raven", "--out", "t", "--plot", "a.png").status == 0
    assert "caf\\xe9.wav" in next(Path("t").iterdir()).read_text("utf-8")


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (["--out", "new/a.wav"], "is an input"),
        (["--out", "link.csv"], "is an input"),
        (["--embeddings", "hard.npy"], "is an input"),
        (["--out", "model/model.json"], "is an input"),
        (["--embeddings", "new/../model/tensors.safetensors"], "is an input"),
        (["--out", "x", "--embeddings", "new/../x"], "two outputs"),
        (["--out", "x", "--embeddings", "x/rows.npy"], "both an output file and the folder"),
        (["--out", "new/a.wav/labels.csv"], "not a folder"),
        (["--out", "new"], "not an ordinary file"),
    ],
)
def test_no_output_replaces_an_input_or_another_output(run, outputs, message):
    shutil.copytree(run / "model", "model")
    Path("link.csv").symlink_to(write_audio("new/a.wav", scene(300, 0)))
    os.link("new/a.wav", "hard.npy")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    assert message in refusal("predict", "model", "new", *outputs, "--overwrite")
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before and not Path("x").exists()


def test_predicting_imports_no_library_of_training_or_plotting(run):
    write_audio("a.wav", scene(300, 0))
    program = (
        "import sys; from sceneviews.cli import main; "
        f"main(['predict', {str(run)!r}, 'a.wav', '--segment', '0.2', '--smooth', '--merge', '--out', 'a.csv']); "
        "print(*{name.partition('.')[0] for name in sys.modules})"
    )
    loaded = set(
        subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout.decode().split()
    )
    assert "torch" in loaded and Path("a.csv").exists()
    assert not loaded & {"pytorch_lightning", "lightning", "hydra", "omegaconf", "sklearn", "matplotlib", "onnx"}
