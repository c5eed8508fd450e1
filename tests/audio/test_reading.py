import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import relative_error, scene, write_audio

from sceneviews import Extractor, LogMel, Separator
from sceneviews.audio import finding, reading, waveforms
from sceneviews.core.errors import AudioError
from sceneviews.extraction.extractor import Job

CLIP = (scene(440, 0) * 32768).round() / 32768


def features(*paths, **settings):
    extractor = Extractor({"logmel": LogMel()}, Separator(), **settings)
    results = extractor.run(Job(Path(path), extractor.needs(["mixture"])) for path in paths)
    return [result if isinstance(result, AudioError) else result["logmel", "mixture"] for _, result in results]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.wav", {"format": "WAVEX", "subtype": "PCM_24"}),
        ("a.wav", {"format": "RF64"}),
        ("a.wav", {"subtype": "FLOAT"}),
        ("a.flac", {}),
        ("a.aiff", {}),
        ("Café 東京.WAV", {}),
    ],
)
def test_lossless_forms_give_the_plain_features(name, options):
    write_audio(f"in/{name}", CLIP, **options)
    assert torch.equal(*features(write_audio("plain.wav", CLIP), *finding.find_audio(Path("in"))))


@pytest.mark.parametrize("name", ["a.ogg", "a.mp3"])
def test_lossy_forms_load(name):
    assert relative_error(torch.cat(list(reading.read_blocks(write_audio(name, CLIP)))), CLIP) < 0.3
    assert features(name)[0].isfinite().all()


@pytest.mark.parametrize("count", [2, 6])
def test_channels_are_averaged_or_one_is_picked(count):
    channels = np.stack([scene(300 * (1 + number), number) for number in range(count)], 1)
    many, mean, second = (
        write_audio(f"{number}.wav", samples, subtype="FLOAT")
        for number, samples in enumerate([channels, channels.mean(1), channels[:, 1]])
    )
    assert relative_error(*features(many, mean)) < 1e-4
    assert torch.equal(features(many, channel=1)[0], features(second)[0])
    assert "no channel 6" in str(features(many, channel=6)[0])


def test_each_bad_file_has_its_cause_and_spares_its_neighbours():
    whole = write_audio("good.wav", CLIP).read_bytes()
    flac = write_audio("good.flac", scene(440, 0, 5)).read_bytes()
    contents = {"empty.wav": b"", "text.wav": b"hello", "cut.wav": whole[:3000], "cut.flac": flac[: len(flac) // 2]}
    for name, content in contents.items():
        Path(name).write_bytes(content)
    write_audio("header.wav", np.zeros(0))
    write_audio("nan.wav", np.append(CLIP, np.nan), subtype="FLOAT")
    causes = {"empty.wav": "empty", "text.wav": "not readable", "cut.wav": "truncated", "cut.flac": "not readable"}
    causes |= {"header.wav": "no samples", "nan.wav": "NaN", "gone.wav": "No such file"}
    *bad, good = features(*causes, "good.wav")
    assert [cause in str(error) for cause, error in zip(causes.values(), bad, strict=True)] == [True] * 7
    assert torch.equal(good, features("good.wav")[0])


def test_a_wav_written_to_a_pipe_is_not_truncated():
    content = bytearray(write_audio("good.wav", CLIP).read_bytes())
    content[4:8] = content[40:44] = b"\xff" * 4
    Path("piped.wav").write_bytes(content)
    assert torch.equal(*features("piped.wav", "good.wav"))


def test_an_mp3_that_overstates_its_length():
    content = write_audio("a.mp3", scene(440, 0, 4, 44_100), 44_100).read_bytes()
    (path := Path("short.mp3")).write_bytes(content[: len(content) // 2])
    samples = torch.cat(list(reading.read_blocks(path)))
    assert len(samples) < 0.6 * reading.stated_frames(path) and samples[-500:].std() > 0.03


def test_mixed_lengths_and_rates_equal_each_alone(two_threads):
    shapes = [(0.01, 8_000), (0.5, 44_100), (2, 48_000), (0.5, 44_101), (0.5, 44_100)]
    paths = [write_audio(f"{n}.wav", scene(440, n, seconds, rate), rate) for n, (seconds, rate) in enumerate(shapes)]
    for path, together in zip(paths, features(*paths), strict=True):
        assert relative_error(together, features(path)[0]) < 1e-5


@pytest.mark.parametrize("rate", [8_000, 44_100, 44_101])
def test_resampling_keeps_a_tone(rate):
    def tone(rate):
        return torch.sin(2 * torch.pi * 440 * torch.arange(rate).double() / rate).float()[None]

    assert (
        relative_error(waveforms.resample(tone(rate), rate, 48_000)[0, 999:47_000], tone(48_000)[0, 999:47_000]) < 1e-3
    )


def test_no_part_of_a_long_recording_is_dropped():
    parts = [scene(pitch, 0, seconds) for pitch, seconds in ((300, 30), (900, 30), (2000, 20))]
    whole, *each = features(
        *(write_audio(f"{n}.wav", samples) for n, samples in enumerate([np.concatenate(parts), *parts]))
    )
    assert relative_error(whole, (3 * each[0] + 3 * each[1] + 2 * each[2]) / 8) < 1e-5


def test_memory_does_not_grow_with_the_length(monkeypatch):
    monkeypatch.setattr(reading, "_BLOCK_SAMPLES", 1 << 16)
    peaks = []
    for minutes in (0.01, 3, 12):
        path = write_audio("long.wav", scene(440, 0, 60 * minutes))
        tracemalloc.start()
        features(path)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


@given(st.lists(st.integers(1, 40), min_size=1, max_size=8), st.integers(4, 30), st.integers(0, 2))
def test_pieces_cover_a_stream_exactly(blocks, size, overlap):
    stream = torch.arange(sum(blocks))
    first, *rest = waveforms.pieces(stream.split(blocks), size, overlap)
    assert torch.equal(torch.cat([first, *(piece[overlap:] for piece in rest)]), stream)
    assert all(size // 2 < len(piece) <= 1.5 * size for piece in rest)
