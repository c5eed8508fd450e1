import os
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from scipy.io import loadmat
from support import RATE, Trap, read_rows, relative_error, scene
from torch.nn import functional

import sceneviews
from sceneviews import SceneviewsError
from sceneviews.embedders import openl3
from sceneviews.embedders.openl3_network import FrontEnd
from sceneviews.evaluation.similarity import correlation


@pytest.fixture(params=["logmel", "soundnet", "openl3"])
def embedder(request, openl3_weights, soundnet_weights):
    return {
        "logmel": sceneviews.LogMel(),
        "soundnet": sceneviews.SoundNet(soundnet_weights),
        "openl3": sceneviews.OpenL3(openl3_weights, "mel128", size=512, hop=1, precision="float32"),
    }[request.param]


def test_a_clip_does_not_depend_on_its_batch(embedder, two_threads):
    clips = np.stack([scene(300, 0, rate=44_100), np.zeros(22_050, np.float32)])
    together = embedder(clips, 44_100)
    assert together.isfinite().all()
    assert relative_error(together[0], embedder(clips[:1], 44_100)[0]) < 1e-5


def test_ten_milliseconds_give_a_full_size_embedding(embedder):
    short = embedder(scene(300, 0, 0.01), RATE)
    assert short.isfinite().all() and short.shape == embedder(scene(300, 0), RATE).shape


def test_integer_samples_are_read_as_pcm():
    pcm = (scene(300, 0) * 32768).astype(np.int16)
    assert torch.equal(sceneviews.LogMel()(pcm, RATE), sceneviews.LogMel()(pcm / 32768, RATE))


@pytest.mark.parametrize("input_repr", ["mel256", "mel128", "linear"])
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bfloat16", 2e-2)])
def test_openl3_matches_the_original_package(reference, input_repr, precision, tolerance):
    folder = reference / "reference/openl3"
    expected = np.load(folder / "seeded_outputs.npz")
    for name, size in (("airport_2s", 6144), ("airport_300ms", 6144), ("airport_300ms", 512)):
        samples, rate = soundfile.read(folder / f"{name}.wav", always_2d=True)
        model = sceneviews.OpenL3(
            folder / "openl3_audio_seeded-v0_4_0.h5.gz", input_repr, size=size, precision=precision
        )
        assert (
            relative_error(model(samples.mean(1), rate), expected[f"{name}/{input_repr}/{size}"].mean(0)) <= tolerance
        )


@pytest.mark.skipif(
    "SCENEVIEWS_OPENL3" not in os.environ, reason="SCENEVIEWS_OPENL3 does not name the released weights"
)
def test_openl3_with_the_released_weights(reference):
    samples, rate = soundfile.read(reference / "reference/openl3/chirp_44k.wav", always_2d=True)
    expected = np.load(reference / "reference/openl3/chirp_44k_released_mel256_music_6144.npz")["embedding"].mean(0)
    found = sceneviews.OpenL3(os.environ["SCENEVIEWS_OPENL3"], precision="float32")(samples.mean(1), rate)
    assert relative_error(found, expected) <= 2e-2  # The clip is resampled, by another library than the original's.


def test_openl3_equals_the_plain_network(openl3_weights):
    """Batch norms apart from their convolutions, and the ReLU before the pooling."""
    clip = torch.from_numpy(scene(700, 0, 0.5, 48_000))
    maps = FrontEnd("mel128")(functional.pad(clip, (24_000, 0))[None])[:, None]
    for number, layer in enumerate(openl3.read_layers(openl3_weights)):
        if number % 2:
            maps = functional.conv2d(maps, layer[0].permute(3, 2, 0, 1), layer[1], padding=1)
            continue
        maps = functional.batch_norm(maps, layer[2], layer[3], layer[0], layer[1], eps=1e-3)
        maps = maps.relu() if number else maps
        maps = functional.max_pool2d(maps, 2) if number in (4, 8, 12) else maps
    expected = functional.max_pool2d(maps, (4, 8)).permute(0, 2, 3, 1).flatten()
    assert (
        relative_error(sceneviews.OpenL3(openl3_weights, "mel128", precision="float32")(clip, 48_000), expected) < 1e-5
    )


@pytest.mark.parametrize("samples", [2_048, 30_001, 48_000])
def test_soundnet_equals_the_plain_network(soundnet_weights, samples):
    clip = torch.from_numpy(scene(700, 0, 1, 48_000)[:samples])
    maps = 256 * clip[None, None]
    for number, arrays in enumerate(np.load(soundnet_weights, allow_pickle=True).item().values()):
        kernel, bias, gamma, beta, mean, variance = map(torch.from_numpy, arrays.values())
        maps = functional.conv1d(maps, kernel[:, 0].permute(2, 1, 0), bias, 2, len(kernel) // 2)
        maps = functional.batch_norm(maps, mean, variance, gamma, beta).relu()
        maps = functional.max_pool1d(maps, 8) if number < 2 else maps
    assert relative_error(sceneviews.SoundNet(soundnet_weights)(clip, 48_000), maps[0].mean(1)) < 1e-5


def test_soundnet_matches_the_published_features(reference):
    model = sceneviews.SoundNet(reference / "reference/soundnet/sound8_conv1-5.npz")
    rows = read_rows(reference / "reference/soundnet/published_rows.csv")
    for city in {row["city"] for row in rows}:
        own = [row for row in rows if row["city"] == city]
        found = np.stack([model(*soundfile.read(reference / "data/tut2018_sample" / row["filename"])) for row in own])
        published = loadmat(reference / f"data/dcase2018_soundnet/view_{city[0]}.mat")["train_data"]
        assert np.median(correlation(found.T, published[[int(row["published_row"]) for row in own]].T)) >= 0.999


@pytest.mark.parametrize("kind", ["SoundNet", "OpenL3"])
def test_a_crafted_weight_file_runs_no_code(kind):
    np.save("weights.npy", {"conv1": Trap()})
    with pytest.raises(SceneviewsError, match=f"not an? {kind}"):
        getattr(sceneviews, kind)("weights.npy")(scene(300, 0), RATE)
    assert not Path("sprung").exists()


@pytest.mark.parametrize(("kind", "weights"), [("SoundNet", None), ("SoundNet", "gone.npy"), ("OpenL3", "gone.h5.gz")])
def test_missing_weights_say_how_to_get_them(kind, weights):
    with pytest.raises(SceneviewsError, match=r"github\.com"):
        getattr(sceneviews, kind)(weights)(scene(300, 0), RATE)


def test_another_variants_file_is_refused():
    Path(name := "openl3_audio_linear_env-v0_4_0.h5.gz").touch()
    with pytest.raises(SceneviewsError, match=r"input_repr=linear features\.content=env"):
        sceneviews.OpenL3(name)(scene(300, 0), RATE)
