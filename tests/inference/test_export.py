import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from support import PITCHES, PROJECT, RATE, cli, make_embeddings, refusal, scene, train, write_audio

import sceneviews
from sceneviews.inference import export as exporting

PLAIN = "views=none", "model=none"
WITHOUT_TORCH = """
import json, sys
sys.modules["torch"] = sys.modules["sceneviews"] = None
import numpy, onnxruntime
session = onnxruntime.InferenceSession("model.onnx")
print(json.dumps(session.run(["probabilities"], {"waveform": numpy.load("clips.npy")})[0].tolist()))
"""


def exported(folder, *options):
    outcome = cli("export", folder, "--out", "model.onnx", *options)
    assert outcome.status == 0, outcome.err
    return onnxruntime.InferenceSession("model.onnx")


def assert_agrees(session, model, inputs, rate=None):
    probabilities, distances, silent = session.run(None, {session.get_inputs()[0].name: inputs.astype(np.float32)})
    expected = model.predict(inputs, rate)
    np.testing.assert_allclose(probabilities, [list(one.probabilities.values()) for one in expected], atol=1e-3)
    np.testing.assert_allclose(distances, [one.distance for one in expected], rtol=1e-3, atol=1e-4)
    assert silent.tolist() == [one.label == "silence" for one in expected]


def scenes(seconds=0.5, rate=RATE):
    return np.stack([scene(pitch, 99, seconds, rate) for pitch in PITCHES.values()])


def test_a_deep_model_runs_without_torch_on_clips_of_any_length(run):
    session, model = exported(run), sceneviews.load(run)
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["classes"]) == list(PITCHES) and int(metadata["sample_rate"]) == RATE
    assert float(metadata["threshold"]) == model.saved.pipeline.threshold(0.95)
    assert [path.name for path in Path().iterdir()] == ["model.onnx"]
    content = Path("model.onnx").read_bytes()
    assert not any(str(place).encode() in content for place in (PROJECT, run, sys.prefix, "site-packages"))

    np.save("clips.npy", scenes())
    printed = subprocess.run([sys.executable, "-c", WITHOUT_TORCH], capture_output=True, check=True).stdout
    assert np.argmax(json.loads(printed), 1).tolist() == [0, 1, 2]

    assert_agrees(session, model, scenes(0.01), RATE)
    assert_agrees(session, model, np.stack([np.zeros(RATE), scene(900, 0, 1), np.full(RATE, 0.1)]), RATE)
    three_pieces = np.concatenate([scene(300, 0, 29), scene(900, 0, 20), np.zeros(27 * RATE)])
    for length in (45 * RATE, 45 * RATE + 1, len(three_pieces)):
        assert_agrees(session, model, three_pieces[None, :length], RATE)


def test_an_adapted_model_at_another_rate_that_hears_only_the_start(manifest):
    folder = train(manifest, *PLAIN, "audio.seconds=0.4", "classifier.kernel=rbf").folder
    assert cli("adapt", folder, manifest.parent, "--out", "adapted").status == 0
    session = exported("adapted", "--sample-rate", 16_000, "--unknown", "80%")
    model = sceneviews.load("adapted")
    assert_agrees(session, model, scenes(1, 16_000), 16_000)
    assert float(session.get_modelmeta().custom_metadata_map["threshold"]) == model.saved.pipeline.threshold(0.8)


def test_the_default_recipe_on_soundnets_layers(manifest, soundnet_weights):
    settings = "experiment=best", "fall_back=false", "features=soundnet", f"features.weights={soundnet_weights}"
    model = sceneviews.load(folder := train(manifest, *settings).folder)
    assert list(model.saved.pipeline.widths) == ["layers"]
    assert_agrees(exported(folder), model, scenes(), RATE)


def test_openl3_whose_windows_are_a_loop_in_the_file(openl3_weights):
    for label in ("bus", "park"):
        for seed in range(5):
            write_audio(f"clips/{label}/{seed}.wav", scene(PITCHES[label], seed, 0.4, 48_000), 48_000)
    settings = "features=openl3", f"features.weights={openl3_weights}", "features.hop=1", "features.precision=float32"
    folder = train(None, "dataset=folders", "dataset.root=clips", *PLAIN, *settings, "audio.seconds=1.5").folder
    assert_agrees(exported(folder), sceneviews.load(folder), scenes(1.2, 48_000)[:1], 48_000)


@pytest.mark.parametrize(
    "settings",
    [
        ["model=kmcca", "classifier=knn", "fusion=late"],
        ["model=mcca", "classifier=naive_bayes"],
        ["model=dmcca", "classifier=blend", "classifier.steps=20"],
    ],
    ids=" ".join,
)
def test_a_model_of_ready_embeddings_takes_vectors(settings):
    folder = train(make_embeddings(), *settings).folder
    assert_agrees(exported(folder), sceneviews.load(folder), np.load("vectors.npz")["embeddings"][::5])


def test_a_model_that_needs_rpca_is_refused(manifest):
    assert "RPCA" in refusal("export", train(manifest, "views=stems", "model=none").folder, "--out", "model.onnx")


def test_a_file_that_disagrees_with_the_model_is_not_kept(monkeypatch):
    folder, right = train(make_embeddings(), "model=mcca").folder, exporting._classify_embedding
    monkeypatch.setattr(exporting, "_classify_embedding", lambda saved, vector: right(saved, -vector))
    assert "differ" in refusal("export", folder, "--out", "model.onnx")
    assert not Path("model.onnx").exists()
    assert "is an input" in refusal("export", folder, "--out", folder / "model/model.json", "--overwrite")
