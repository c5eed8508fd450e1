import shutil
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from small_models import RATE, saved
from support import relative_error, scene, train

import sceneviews
from sceneviews import SceneviewsError
from sceneviews.embedders import clap
from sceneviews.embedders.pooling import pool_over_time
from sceneviews.embedders.windows import full_windows

FOLDER = "fused_clap"
WINDOW = 2 * RATE
NOT_LONGER = torch.tensor([[False]])
is_cached = all(
    isinstance(huggingface_hub.try_to_load_from_cache(clap.REPOSITORY, name, revision=clap.REVISION), str)
    for name in clap.FILES
)


def features(extractor, clip):
    return extractor(clip, sampling_rate=extractor.sampling_rate, padding="repeat", return_tensors="pt").input_features


@torch.no_grad()
@pytest.mark.parametrize("seconds", [0.01, 0.7, 2])
def test_the_audio_embedding_equals_transformers(seconds):
    (model, extractor), clip = saved(FOLDER), scene(500, 0, seconds, RATE)
    expected = model.get_audio_features(features(extractor, clip), NOT_LONGER).pooler_output[0]
    found = sceneviews.Clap(FOLDER, "float32")(clip, RATE)
    assert relative_error(found, expected) < 1e-5 and float(found.norm()) == pytest.approx(1)
    assert relative_error(sceneviews.Clap(FOLDER, "bfloat16")(clip, RATE), expected) < 2e-2


@torch.no_grad()
def test_stages_are_pooled_over_true_time():
    (model, extractor), clip = saved(FOLDER), scene(500, 0, 2, RATE) * np.linspace(0, 1, WINDOW, dtype=np.float32)
    stages = model.audio_model.audio_encoder(
        features(extractor, clip), NOT_LONGER, output_hidden_states=True, output_hidden_states_before_downsampling=True
    ).hidden_states[1:]
    found = sceneviews.Clap(FOLDER, "float32").blocks(torch.from_numpy(clip)[None])
    for number, image in enumerate(stages, 1):
        unfolded = torch.cat(image.chunk(4, dim=2), dim=3)
        assert relative_error(found[f"stage{number}"], pool_over_time(unfolded.mean(2))) < 1e-5


@torch.no_grad()
def test_texts_equal_transformers_whatever_their_batch():
    model, _ = saved(FOLDER)
    tokens = transformers.RobertaTokenizer.from_pretrained(FOLDER)(["a dog"], return_tensors="pt")
    found = sceneviews.Clap(FOLDER).embed_texts(["a dog", "rain " * 1000, ""])
    assert relative_error(found[0], model.get_text_features(**tokens).pooler_output[0]) < 1e-5
    assert found.norm(dim=1).tolist() == pytest.approx([1, 1, 1])
    assert sceneviews.Clap.reads_text and not sceneviews.LogMel.reads_text
    with pytest.raises(SceneviewsError, match="features=clap"):
        sceneviews.LogMel().embed_texts(["a dog"])


def test_one_more_sample_hardly_moves_the_embedding():
    saved(FOLDER)
    embedder = sceneviews.Clap(FOLDER, precision="float32")
    clip = np.concatenate([scene(pitch, 0, 1, RATE) * gain for pitch, gain in [(300, 1), (4000, 0.01), (900, 0.1)] * 2])
    other_sound = relative_error(embedder(clip[:RATE], RATE), embedder(clip[RATE:WINDOW], RATE))
    for length in (WINDOW // 2, WINDOW, WINDOW + WINDOW // 100, 2 * WINDOW):
        step = relative_error(embedder(clip[: length + 1], RATE), embedder(clip[:length], RATE))
        assert step < other_sound / 200


def test_the_last_window_counts_for_what_it_adds():
    windows, weights = full_windows(torch.arange(251.0)[None], 100)
    assert windows[0, :, 0].tolist() == [0, 100, 151] and weights.tolist() == pytest.approx(
        np.array([99, 99, 50]) / 248
    )
    assert full_windows(torch.zeros(1, 480_001), 480_000)[1].tolist() == [1]


def test_a_saved_model_finds_its_weights_in_another_folder_without_transformers(manifest):
    saved(FOLDER)
    outcome = train(manifest, "features=clap", f"features.weights={FOLDER}", "views=none", "model=none")
    shutil.move(FOLDER, "moved")
    first = outcome.predictions[0]
    program = (
        "import sys, sceneviews; model = sceneviews.load(sys.argv[1], weights='moved');"
        "print(model.predict(sys.argv[2])[0].label, 'transformers' in sys.modules)"
    )
    command = [sys.executable, "-c", program, outcome.folder, manifest.parent / first["filename"]]
    assert subprocess.check_output(command, text=True).split() == [first["label"], "False"]


def test_without_the_network_the_error_comes_at_once_and_names_a_way_on(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: pytest.fail("it would retry"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(SceneviewsError, match="features=logmel"):
        sceneviews.Clap()(scene(500, 0), RATE)


def test_an_incomplete_or_damaged_folder_is_refused():
    saved(FOLDER)
    weights = Path(FOLDER, "model.safetensors")
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(SceneviewsError, match="cannot be used"):
        sceneviews.Clap(FOLDER)(scene(500, 0), RATE)
    weights.unlink()
    with pytest.raises(SceneviewsError, match=r"no model\.safetensors"):
        sceneviews.Clap(FOLDER)(scene(500, 0), RATE)


@torch.no_grad()
@pytest.mark.skipif(not is_cached, reason="CLAP's weights are not in the Hugging Face cache")
def test_the_real_weights_offline(monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    embedder, clip = sceneviews.Clap(precision="float32"), scene(500, 0, 3, 48_000)
    folder = Path(huggingface_hub.hf_hub_download(clap.REPOSITORY, "config.json", revision=clap.REVISION)).parent
    model, extractor = (
        kind.from_pretrained(folder) for kind in (transformers.ClapModel, transformers.ClapFeatureExtractor)
    )
    expected = model.get_audio_features(features(extractor, clip), NOT_LONGER).pooler_output[0]
    assert relative_error(embedder(clip, 48_000), expected) < 1e-4
    assert embedder.fingerprint == sceneviews.Clap(folder).fingerprint
