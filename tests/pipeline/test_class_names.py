"""The text of the class names, beside the audio or alone."""

import numpy as np
import pytest
import torch
from support import PITCHES, RATE, cli, edited, refusal, scene, train, write_audio
from torch.nn import functional

import sceneviews
from sceneviews.extraction.class_names import as_words
from sceneviews.pipeline.names import NameEvidence


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("dog_bark", "dog bark"),
        ("DogBark", "dog bark"),
        ("Café", "café"),
        ("c1", None),
        ("007", None),
        ("Class 3", None),
    ],
)
def test_names_become_words(name, words):
    assert as_words(name) == words


def one_clip_a_class(texts):
    """Noisy clips near their own row of the identity matrix, with the given texts."""
    random = torch.Generator().manual_seed(0)
    sounds = functional.normalize(torch.eye(12) + 0.15 * torch.randn(12, 12, generator=random))
    return sceneviews.EmbeddingSet({"layers": sounds}, torch.arange(12), names=texts)


def test_names_that_fit_decide_a_close_call():
    evidence = NameEvidence().fit(one_clip_a_class(torch.eye(12)))
    unsure = functional.normalize(torch.linspace(1.2, 1, 12).double().expand(12, 12), p=1)
    assert evidence.apply(unsure, torch.eye(12)).argmax(1).tolist() == list(range(12))


@pytest.mark.parametrize("texts", [torch.eye(12).roll(1, 0), torch.zeros(12, 12), torch.ones(12, 12) / 12**0.5])
def test_names_that_mislead_or_say_nothing_change_nothing(texts):
    probabilities = torch.rand(12, 12, dtype=torch.float64).softmax(1)
    assert NameEvidence().fit(one_clip_a_class(texts)).apply(probabilities, torch.eye(12)).equal(probabilities)


def test_a_class_without_words_keeps_its_probability_among_named_ones():
    texts = torch.eye(12)
    texts[3] = 0
    probabilities = torch.rand(12, 12, dtype=torch.float64).softmax(1)
    found = NameEvidence().fit(one_clip_a_class(texts)).apply(probabilities, torch.eye(12))
    assert found[:, 3].equal(probabilities[:, 3]) and not found.allclose(probabilities)
    torch.testing.assert_close(found.sum(1), torch.ones(12, dtype=torch.float64))


class _Pitches(torch.nn.Module):
    sample_rate = RATE

    def forward(self, clips):
        power = torch.fft.rfft(clips, RATE).abs().square()
        return functional.normalize(torch.stack([power[:, hz - 150 : hz + 150].sum(1) for hz in PITCHES.values()], 1))


@pytest.fixture
def stand_in(monkeypatch):
    """In CLAP's place, a network that hears the three pitches and knows which class has which."""

    def embed_texts(self, texts):
        return torch.tensor([[float(name in text) for name in PITCHES] for text in texts])

    monkeypatch.setattr(sceneviews.Clap, "load", lambda self: _Pitches())
    monkeypatch.setattr(sceneviews.Clap, "fingerprint", "three pitches")
    monkeypatch.setattr(sceneviews.Clap, "embed_texts", embed_texts)


@pytest.mark.parametrize("system", [["experiment=best", "classifier.steps=20"], ["views=names", "model=mvldan"]])
def test_a_run_gives_the_names_a_say_and_scores_them_alone(manifest, stand_in, system):
    outcome = train(manifest, "features=clap", *system)
    assert outcome.metrics["accuracy"] == outcome.metrics["systems"]["class names alone"]["accuracy"] == 1
    assert sceneviews.load(outcome.folder).saved.pipeline.names.scale_ > 0


def test_one_training_clip_a_class_is_enough(manifest, stand_in):
    path = edited(manifest, lambda rows: [row for row in rows if row["split"] == "test"] + rows[::15])
    assert train(path, "features=clap", "experiment=best", "classifier.steps=20").metrics["accuracy"] == 1


def test_a_model_from_names_alone_works_like_any_other(manifest, stand_in):
    assert cli("zero-shot", "a bus", "cafe", "a park", "--out", "names").status == 0
    model = sceneviews.load("names")
    found = model.predict([scene(pitch, 1) for pitch in PITCHES.values()] + [np.zeros(RATE)], RATE)
    assert [one.label for one in found] == ["a bus", "cafe", "a park", "silence"]
    assert cli("predict", "names", write_audio("new.wav", scene(300, 2))).out.count("a bus") == 1
    assert "not an empty folder" in refusal("zero-shot", "bus", "park", "--out", "names")


@pytest.mark.parametrize(("names", "message"), [("bus", "two or more"), ("bus c1", "in words"), ("bus Bus", "twice")])
def test_names_that_cannot_make_a_model_are_refused(names, message):
    assert message in refusal("zero-shot", *names.split(), "--out", "names")
