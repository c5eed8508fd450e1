import numpy as np
import pytest
import torch
import torchaudio
from support import RATE, scene

import sceneviews
from sceneviews.audio.arrays import as_clips
from sceneviews.audio.waveforms import resample
from sceneviews.core.errors import AudioError

PCM = (scene(300, 0) * 32768).astype(np.int16)
CLIP = torch.from_numpy(PCM / np.float32(32768))


@pytest.mark.parametrize(
    "samples",
    [PCM.astype(np.int64), PCM.tolist(), PCM.astype(np.int32), PCM.astype(np.int32) << 16, PCM.astype(">i2")],
    ids=["int64", "list", "widened to int32", "scaled to int32", "big-endian"],
)
def test_16_bit_samples_are_the_same_in_any_integer_type(samples):
    assert torch.equal(as_clips(samples), CLIP)


def test_very_quiet_24_bit_audio_stays_quiet():
    assert as_clips(np.array([256, -512], np.int32)).tolist() == [2**-23, -(2**-22)]


@pytest.mark.parametrize(
    ("samples", "cause"),
    [([1 << 20, 0], "full scale"), ([[0.0], [0.0, 1.0]], "equal length"), ("a.wav", "numbers"), ([1j], "real")],
)
def test_an_array_that_is_not_clearly_audio_is_refused(samples, cause):
    with pytest.raises(AudioError, match=cause):
        as_clips(samples)


def test_soundfiles_stereo_is_one_clip_even_out_of_phase():
    stereo, embedder = torch.stack([CLIP, -CLIP], 1).numpy(), sceneviews.LogMel()
    assert torch.equal(embedder(stereo, RATE), embedder(CLIP, RATE))
    assert torch.equal(sceneviews.separate(stereo).foreground, sceneviews.separate(CLIP).foreground)
    assert torch.equal(as_clips(stereo, channel=1), -CLIP)
    assert torch.equal(as_clips(np.stack([stereo] * 3)), CLIP.expand(3, -1))
    assert as_clips(stereo.T).shape == (2, len(CLIP))


@pytest.mark.parametrize(("rate", "target"), [(16_000, 48_000), (44_100, 48_000), (48_000, 32_000), (48_000, 16_000)])
@pytest.mark.parametrize("length", [1, 5_000, 441_124])
def test_resampling_equals_torchaudio(rate, target, length):
    clips = torch.randn(2, length, generator=torch.Generator().manual_seed(0))
    plain = torchaudio.transforms.Resample(
        rate, target, "sinc_interp_kaiser", 64, 0.9475937167399596, 14.769656459379492
    )
    torch.testing.assert_close(resample(clips, rate, target), plain(clips))
