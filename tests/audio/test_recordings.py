"""Recordings as recorders, phones and browsers leave them, and stretches of them."""

import json
import os
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
import torch
from support import RATE, relative_error, scene, write_audio

from sceneviews.audio import channels, decoders, finding, reading
from sceneviews.core.errors import AudioError
from sceneviews.core.records import Stretch

SOUND = (scene(440, 0, 3) * 32768).round() / 32768
CHUNKS = b"LIST\x0e\0\0\0INFOISFT\x02\0\0\0x\0" + b"iXML\x03\0\0\0<a>\0" + b"guan\x11\0\0\0GUANO|Version:1.0\0"


def encode(name, codec, rate=48_000, seconds=3, options=None, picture=False, layout="mono"):
    samples = scene(440, 0, seconds, rate)
    with av.open(name, "w", options=options) as container:
        stream = container.add_stream(codec, rate=rate, layout=layout)
        if picture:
            video = container.add_stream("mpeg4", rate=1, width=16, height=16)
            container.mux([*video.encode(av.VideoFrame(16, 16, "yuv420p")), *video.encode(None)])
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.sample_rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return Path(name)


def pitch(samples, rate):
    return np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)


@pytest.mark.parametrize(
    ("name", "codec", "settings"),
    [
        ("a.m4a", "aac", {}),
        ("a.m4a", "alac", {}),
        ("a.aac", "aac", {}),
        ("a.3gp", "aac", {}),
        ("a.mp4", "aac", {"picture": True}),
        ("a.mkv", "aac", {"picture": True}),
        ("a.webm", "libopus", {"options": {"live": "1"}}),
        ("a.opus", "libopus", {"layout": "stereo"}),
        ("a.mp3", "libmp3lame", {"options": {"write_xing": "0"}}),
    ],
)
def test_compressed_sound_is_found_and_read_to_its_end(name, codec, settings):
    path = encode(name, codec, **settings)
    assert finding.find_audio(Path()) == [path]
    samples, rate = reading.read(path.rename("misnamed.wav"))
    assert 3 <= len(samples) / rate < 3.06 and len(samples) / rate == reading.duration(Path("misnamed.wav"))
    assert pitch(samples[-rate:], rate) == pytest.approx(pitch(SOUND, RATE), abs=2)


def test_mp3_files_joined_end_to_end_at_two_rates():
    parts = [encode("a.mp3", "libmp3lame", rate).read_bytes() for rate in (44_100, 32_000)]
    (path := Path("joined.mp3")).write_bytes(b"".join(parts))
    assert reading.duration(path) == pytest.approx(6, abs=0.15)


@pytest.mark.parametrize("chunks", [b"", CHUNKS], ids=["bare", "chunks"])
@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
@pytest.mark.parametrize("stated", ["right", "zero", "44", "stale", "whole file", "44 more", "piped"])
def test_a_wav_gives_all_its_samples_and_nothing_else_whatever_its_header_says(stated, subtype, chunks):
    stereo = np.stack([SOUND, SOUND[::-1]], 1)
    content = bytearray(write_audio("a.wav", stereo, subtype=subtype).read_bytes())
    start = content.index(b"data") + 8
    right = len(content) - start
    content += chunks
    sizes = {"right": right, "zero": 0, "44": 44, "stale": right // 2, "whole file": len(content)}
    size = (sizes | {"44 more": right + 44, "piped": 2**32 - 1})[stated]
    content[4:8] = (len(content) - 8 if stated == "right" else min(start - 8 + size, 2**32 - 1)).to_bytes(4, "little")
    content[start - 4 : start] = size.to_bytes(4, "little")
    (path := Path("a.wav")).write_bytes(content)
    assert np.array_equal(reading.read(path, 1)[0], SOUND[::-1]) and reading.duration(path) == 3


@pytest.mark.parametrize("extra", [bytes(500), b"TAG" + b"x" * 125, b"ID3\x03\0" + b"x" * 99, b"abcd\2\0\0\0xy"])
def test_padding_and_tags_after_a_wav_are_not_sound(extra):
    path = write_audio("a.wav", SOUND)
    path.write_bytes(path.read_bytes() + extra)
    assert np.array_equal(reading.read(path)[0], SOUND)


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24"])
def test_flac_of_unstated_length(subtype):
    content = bytearray(write_audio("a.flac", SOUND, subtype=subtype).read_bytes())
    content[22:26] = bytes(4)
    (path := Path("a.flac")).write_bytes(content)
    assert np.array_equal(reading.read(path)[0], SOUND)


@pytest.mark.parametrize("name", ["a.wav", "a.rf64", "a.w64", "a.aiff", "a.au", "a.m4a", "a.webm"])
def test_a_file_cut_in_half_is_named(name):
    codec = {"a.m4a": "aac", "a.webm": "libopus"}.get(name)
    path = (
        encode(name, codec, options={"movflags": "faststart"} if codec == "aac" else None)
        if codec
        else write_audio(name, SOUND)
    )
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(AudioError, match="truncated"):
        reading.read(path)


def test_a_playlist_does_not_lead_to_other_files():
    write_audio("other.wav", SOUND)
    (path := Path("list.mp3")).write_text("ffconcat version 1.0\nfile other.wav\n")
    with pytest.raises(AudioError, match="not readable"):
        reading.read(path)


@pytest.mark.parametrize("suffix", [".wav", ".mp3"])
def test_a_name_that_is_not_utf_8(suffix):
    path = write_audio(f"a{suffix}", SOUND).rename(os.fsdecode(b"http:caf\xe9") + suffix)
    assert reading.duration(path) == 3


def test_the_reference_recordings(reference):
    folder = reference / "inputs/audio"
    for name, seconds in json.loads((folder / "seconds.json").read_text()).items():
        samples, rate = reading.read(folder / name)
        assert len(samples) / rate == pytest.approx(seconds, abs=0.05), name


def test_channels_out_of_phase_do_not_cancel_even_after_a_quiet_opening(monkeypatch):
    assert np.array_equal(channels.mono(np.stack([SOUND, -SOUND]), None), SOUND)
    assert relative_error(channels.mono(np.stack([SOUND, -SOUND]) + 0.05, None), SOUND) < 1e-5
    monkeypatch.setattr(reading, "_BLOCK_SAMPLES", 4096)
    hiss = np.random.default_rng(0).normal(0, 1e-3, (RATE, 2))
    path = write_audio("a.wav", np.concatenate([hiss, np.stack([SOUND, -SOUND], 1)]), subtype="FLOAT")
    left, right = soundfile.read(path, dtype="float32")[0].T
    assert np.array_equal(reading.read(path)[0], (left - right) / 2)
    stretches = reading.read_stretches(path, [Stretch(1, 4)])
    assert np.array_equal(next(stretches), SOUND)


STRETCHES = [Stretch(0, 0.5), Stretch(0.25, 2.9), Stretch(0.3, 0.4), Stretch(2, 3.02), Stretch(2.5, 2.6)]


@pytest.mark.parametrize("held", [2, 32])
@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.mp3", "a.ogg"])
def test_stretches_equal_the_same_clips_cut_apart_and_take_one_pass(name, held, monkeypatch):
    monkeypatch.setattr(reading, "_BLOCK_SAMPLES", 4096)
    monkeypatch.setattr(reading, "_MAX_HELD_BLOCKS", held)
    monkeypatch.setattr(reading, "_MAX_SAMPLES_IN_MEMORY", RATE)
    path = write_audio(name, np.stack([SOUND, SOUND[::-1]], 1))
    whole, passes, blocks = reading.read(path)[0], [], decoders._FFmpeg.blocks
    monkeypatch.setattr(decoders._FFmpeg, "blocks", lambda *given: passes.append(1) or blocks(*given))
    for (start, end), found in zip(STRETCHES, reading.read_stretches(path, STRETCHES), strict=True):
        assert torch.equal(found, whole[round(start * RATE) : round(end * RATE)])
    assert len(passes) <= 1 or held == 2


@pytest.mark.parametrize("outside", [Stretch(2, 9), Stretch(8, 9), Stretch(8, 1e9)])
@pytest.mark.parametrize("name", ["a.wav", "a.mp3"])
def test_a_stretch_outside_its_file_is_an_error(name, outside):
    found = reading.read_stretches(write_audio(name, SOUND), [Stretch(1, 2), outside])
    assert len(next(found)) == RATE
    with pytest.raises(AudioError, match="ends before"):
        next(found)


def test_a_title_that_is_not_utf_8():
    with av.open("a.mka", "w") as container:
        container.metadata["title"] = "cafX"
        stream = container.add_stream("flac", rate=RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(SOUND[None], "flt", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    (path := Path("a.mka")).write_bytes(path.read_bytes().replace(b"cafX", b"caf\xe9"))
    assert np.array_equal(reading.read(path)[0], SOUND)


@pytest.mark.parametrize("stated", [0, 4096, None])
@pytest.mark.parametrize("subtype", ["IMA_ADPCM", "MS_ADPCM"])
def test_a_compressed_wav_is_read_past_an_unfinished_header(subtype, stated):
    content = bytearray(write_audio("a.wav", SOUND, subtype=subtype).read_bytes())
    if stated is not None:
        start = content.index(b"data") + 8
        content[4:8], content[start - 4 : start] = (size.to_bytes(4, "little") for size in (start + stated - 8, stated))
    Path("a.wav").write_bytes(content)
    assert relative_error(reading.read(Path("a.wav"))[0][: len(SOUND)], SOUND) < 0.3


@pytest.mark.parametrize("following", [b"", b"ANNO\0\0\0\4rain", b"LGWV\0\0\1\0" + bytes(range(256))])
def test_an_aiff_is_whole_or_its_unfinished_header_is_named(following):
    content = write_audio("a.aiff", SOUND).read_bytes()
    Path("a.aiff").write_bytes(content[:4] + (len(content + following) - 8).to_bytes(4) + content[8:] + following)
    assert len(reading.read(Path("a.aiff"))[0]) == len(SOUND)
    Path("a.aiff").write_bytes(content + content[-RATE:])
    with pytest.raises(AudioError, match="never finished"):
        reading.read(Path("a.aiff"))
