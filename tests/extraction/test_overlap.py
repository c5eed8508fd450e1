"""The stages of extraction run side by side. Each test would wait in vain if they ran in turn."""

import threading
from itertools import count
from pathlib import Path

import pytest
import soundfile
from support import RATE, scene, write_audio

import sceneviews
from sceneviews.audio import reading
from sceneviews.core.cache import Cache
from sceneviews.data.inspection import inspect_clips
from sceneviews.extraction import batching
from sceneviews.extraction.store import FeatureStore, Request

CLIPS = 60
PATIENCE = 20
STAGES = {
    "hashing": (Cache, "content_key"),
    "decoding": (reading, "read_blocks"),
    "stacking": (batching, "_stacked"),
    "embedding": (sceneviews.LogMel, "embed"),
    "writing": (FeatureStore, "save"),
}


def extract():
    extractor = sceneviews.Extractor({"logmel": sceneviews.LogMel(device="cpu")}, sceneviews.Separator(), device="cpu")
    paths = [write_audio(f"{number}.wav", scene(300, number, 0.1)) for number in range(CLIPS)]
    requests = [Request(path, None, RATE, extractor.needs(["mixture"])) for path in paths]
    assert FeatureStore(extractor, Cache(Path("cache"))).fill(requests).computed == CLIPS


def before_call(monkeypatch, stage, number, action):
    owner, name = STAGES[stage]
    real, calls = getattr(owner, name), count(1)

    def wrapped(*arguments):
        if next(calls) == number:
            action()
        return real(*arguments)

    monkeypatch.setattr(owner, name, wrapped)


@pytest.mark.parametrize(
    ("held", "held_call", "other", "other_call"),
    [
        ("hashing", CLIPS, "embedding", 1),
        ("embedding", 1, "decoding", 3),
        ("embedding", 1, "stacking", 3),
        ("writing", 1, "embedding", 2),
    ],
)
def test_a_stage_goes_on_while_another_is_held_up(monkeypatch, held, held_call, other, other_call):
    reached, in_time = threading.Event(), []
    before_call(monkeypatch, held, held_call, lambda: in_time.append(reached.wait(PATIENCE)))
    before_call(monkeypatch, other, other_call, reached.set)
    extract()
    assert in_time == [True]


def test_an_older_entry_for_a_file_of_doubtful_length_is_not_trusted():
    for name in ("a.wav", "a.ogg", "a.mp3"):
        soundfile.write(name, scene(300, 0), RATE)
    corpus = sceneviews.Corpus("", [sceneviews.Clip(path.name, path, "") for path in sorted(Path().glob("a.*"))])
    store = FeatureStore(sceneviews.Extractor({}, sceneviews.Separator()), cache := Cache(Path("cache")))
    requests = [
        Request(Path(), None, RATE, frozenset(), one.length_in_doubt) for one in inspect_clips(corpus, None, cache)
    ]
    assert [store.key("hash", request) == "hash" for request in requests] == [False, True, True]
