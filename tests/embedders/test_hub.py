import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from support import Trap, relative_error, scene, train

import sceneviews
from sceneviews import SceneviewsError

RATE = 16_000


def small_model(kind):
    """With random weights, and a window of 1 s or, for CLAP, 2 s."""
    torch.manual_seed(0)
    if kind == "ast":
        sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
        config = transformers.ASTConfig(**sizes, max_length=98, num_mel_bins=32)
        return transformers.ASTForAudioClassification(config), transformers.ASTFeatureExtractor(
            num_mel_bins=32, max_length=98
        )
    if kind == "whisper":
        sizes = {"d_model": 16, "encoder_layers": 2, "decoder_layers": 1, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
        config = transformers.WhisperConfig(
            **sizes, encoder_attention_heads=2, decoder_attention_heads=2, max_source_positions=50
        )
        return transformers.WhisperForConditionalGeneration(config), transformers.WhisperFeatureExtractor(
            chunk_length=1
        )
    audio = {"hidden_size": 16, "patch_embeds_hidden_size": 8, "depths": [1, 1], "num_attention_heads": [1, 2]}
    text = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8, "vocab_size": 9}
    config = transformers.ClapConfig(
        text_config=text, audio_config=audio | {"spec_size": 64, "num_mel_bins": 16, "window_size": 4}
    )
    extractor = transformers.ClapFeatureExtractor(16, RATE, 160, 2, frequency_max=8_000, truncation="rand_trunc")
    return transformers.ClapModel(config), extractor


def saved(kind):
    parts = small_model(kind)
    for part in parts:
        part.save_pretrained(kind)
    return parts[0].eval(), parts[1]


def embed(kind, clip, **settings):
    return sceneviews.Hub(kind, precision="float32", **settings)(clip, RATE)


@pytest.mark.parametrize("kind", ["ast", "whisper", "clap"])
def test_a_long_clip_is_the_mean_of_its_windows(kind):
    saved(kind)
    windows = np.stack([scene(pitch, 0, 1.9 if kind == "clap" else 0.9, RATE) for pitch in (300, 1000, 4000)])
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
