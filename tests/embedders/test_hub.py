import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from small_models import RATE, saved
from support import PROJECT, Trap, relative_error, scene, train

import sceneviews
from sceneviews import SceneviewsError
from sceneviews.experiments.run_folder import read_config
from sceneviews.inference.saved_model import read_model

WINDOWS = {"ast": 15_920, "whisper": RATE, "clap": 2 * RATE}


def embed(kind, clip, **settings):
    return sceneviews.Hub(kind, precision="float32", **settings)(clip, RATE)


@pytest.mark.parametrize("kind", ["ast", "whisper", "clap"])
def test_a_long_clip_is_the_mean_of_its_windows(kind):
    saved(kind)
    size = WINDOWS[kind]
    windows = np.stack([scene(pitch, 0, 2, RATE)[:size] for pitch in (300, 1000, 4000)])
    each = embed(kind, windows)
    assert relative_error(embed(kind, windows.ravel()), each.mean(0)) < 1e-5 < relative_error(each[0], each[2])
    assert embed(kind, windows[0, :160]).isfinite().all()
    assert not torch.equal(embed(kind, windows[0], layer=0), embed(kind, windows[0], layer=1))


@torch.no_grad()
def test_whisper_equals_its_own_encoder_on_a_full_window():
    (model, extractor), clip = saved("whisper"), scene(500, 0, 1, RATE)
    outputs = model.model.encoder(
        extractor(clip, sampling_rate=RATE, return_tensors="pt").input_features, output_hidden_states=True
    )
    assert relative_error(embed("whisper", clip, layer=1), outputs.hidden_states[1][0].mean(0)) < 1e-5
    assert relative_error(embed("whisper", clip, layer=-1), outputs.last_hidden_state[0].mean(0)) < 1e-5


@torch.no_grad()
def test_ast_averages_only_the_patches_that_hold_audio():
    (model, extractor), clip = saved("ast"), scene(500, 0, 0.4, RATE)
    inputs = extractor(clip, sampling_rate=RATE, return_tensors="pt").input_values
    patches = model.audio_spectrogram_transformer(inputs).last_hidden_state[0, 2:].view(2, 9, 16)
    assert relative_error(embed("ast", clip), patches[:, :3].mean((0, 1))) < 1e-5  # 38 frames fill three patches.


def test_a_model_folder_cannot_run_code():
    saved("whisper")
    config = json.loads((path := Path("whisper/config.json")).read_text())
    Path("whisper/custom.py").write_text(f"open({str(Path('sprung').absolute())!r}, 'w')")
    path.write_text(json.dumps(config | {"auto_map": {"AutoModel": "custom.Model", "AutoConfig": "custom.Config"}}))
    assert embed("whisper", scene(500, 0)).shape == (16,)
    Path("whisper/model.safetensors").unlink()
    torch.save({"weights": Trap()}, "whisper/pytorch_model.bin")
    with pytest.raises(SceneviewsError, match="cannot be used"):
        embed("whisper", scene(500, 0))
    assert not Path("sprung").exists()


def test_another_kind_of_model_or_a_missing_layer_is_refused():
    saved("ast")
    with pytest.raises(SceneviewsError, match="from 0 to 2"):
        embed("ast", scene(500, 0), layer=3)
    Path("ast/config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(SceneviewsError, match="only AST, CLAP and Whisper"):
        embed("ast", scene(500, 0))


def test_two_embedders_as_views(manifest):
    saved("ast")
    outcome = train(manifest, "features@features2=hub", "features2.name=ast", "views=embedders")
    assert {"view logmel", "view hub"} <= outcome.metrics["systems"].keys()
    first = outcome.predictions[0]
    assert sceneviews.load(outcome.folder).predict(manifest.parent / first["filename"])[0].label == first["label"]


@torch.no_grad()
@pytest.mark.parametrize("kind", ["clap", "fused_clap"])
def test_each_layer_of_clap_equals_transformers(kind):
    (model, extractor), clip = saved(kind), scene(500, 0, 0.7, RATE)
    inputs = extractor(clip, sampling_rate=RATE, padding="repeat", return_tensors="pt").input_features
    outputs = model.audio_model(inputs, is_longer=torch.tensor([[False]]), output_hidden_states=True)
    for layer, expected in enumerate([*outputs.hidden_states[:2], outputs.last_hidden_state]):
        assert relative_error(embed(kind, clip, layer=layer), expected[0].mean((1, 2))) < 1e-5


@pytest.mark.parametrize(
    ("kind", "layers"), [("ast", "layer1 layer2"), ("whisper", "layer1"), ("clap", "stage1 stage2")]
)
def test_layers_come_with_the_embedding_and_stay_on_the_device(kind, layers):
    saved(kind)
    embedder, clips = sceneviews.Hub(kind, precision="float32"), torch.from_numpy(scene(500, 0, 2.5, RATE))[None]
    layout, rows = embedder.layout(), embedder.embed_layers(clips, RATE)
    assert list(layout) == ["embedding", *layers.split()] and rows.shape == (1, sum(layout.values()))
    assert torch.equal(rows[:, : layout["embedding"]], embedder(clips, RATE))
    assert embedder.clone(device="meta").embed_layers(clips.to("meta"), RATE).is_meta


@pytest.mark.parametrize("kind", WINDOWS)
def test_one_sample_more_than_a_window_hardly_moves_the_embedding(kind):
    saved(kind)
    size, embedder = WINDOWS[kind], sceneviews.Hub(kind, precision="float32")
    clip = np.concatenate([scene(300, 0, 2, RATE)[: size // 2], scene(4000, 0, 2, RATE) / 100])
    other_sound = relative_error(embedder(clip[: size // 2], RATE), embedder(clip[-size:], RATE))
    assert relative_error(embedder(clip[: size + 1], RATE), embedder(clip[:size], RATE)) < other_sound / 1000


@pytest.mark.parametrize("kind", WINDOWS)
def test_equal_windows_give_the_vectors_and_the_cache_key_of_0_1_0(kind):
    saved(kind)
    full, equal = (sceneviews.Hub(kind, precision="float32", windows=windows) for windows in ("full", "equal"))
    halves = np.stack([scene(pitch, 0, 2, RATE)[: WINDOWS[kind] * 7 // 10] for pitch in (300, 4000)])
    assert relative_error(equal(halves.ravel(), RATE), full(halves, RATE).mean(0)) < 1e-5
    assert equal.identity().keys() == {"kind", "weights", "layer", "precision"} < full.identity().keys()


def test_a_run_of_0_1_0_keeps_its_equal_windows():
    """A stored run's log-mel embedder is swapped for the settings that 0.1.0 wrote for a hub model."""
    with zipfile.ZipFile(PROJECT / "tests/stored/0.1.0.zip") as archive:
        archive.extractall()
    run = Path("runs/stems")
    for path in (run / "model/model.json", run / "config.yaml"):
        path.write_text(path.read_text().replace("LogMel", "Hub").replace("bands", "layer"))
    [embedder] = read_model(run).extractor.embedders.values()
    assert embedder.windows == read_config(run)["features"]["windows"] == "equal"
