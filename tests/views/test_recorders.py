"""Simulated recorders, and the views that are made of them."""

import numpy as np
import pytest
import torch
from support import RATE, quick_settings, scene, train, train_refusal, vectors, write_audio

import sceneviews
from sceneviews.audio import levels
from sceneviews.cli import settings
from sceneviews.experiments import preparation, run

CLIPS = torch.from_numpy(np.stack([scene(300, 0), scene(900, 1)]))


def test_a_recorder_depends_only_on_its_seeds_and_not_on_the_batch_or_the_gain():
    recorders = sceneviews.Recorders()
    heard = recorders.play(CLIPS, RATE, 1, [7, 8])
    torch.testing.assert_close(recorders.play(0.01 * CLIPS[1:], RATE, 1, [8])[0], heard[1], atol=1e-4, rtol=0)
    for other in (
        recorders.play(CLIPS, RATE, 2, [7, 8]),
        recorders.play(CLIPS, RATE, 1, [8, 7]),
        sceneviews.Recorders(seed=1).play(CLIPS, RATE, 1, [7, 8]),
    ):
        assert (other - heard).norm() > 0.1 * heard.norm()


def test_silence_stays_silent():
    assert not sceneviews.Recorders().play(torch.zeros(1, 99), RATE, 1, [0]).any()
    padded = torch.nn.functional.pad(CLIPS + 0.1, (0, 500))
    assert not levels.at_one_level(padded)[:, -500:].any()


def test_the_users_impulse_responses_are_played():
    write_audio("responses/delay.wav", np.eye(41)[40])
    heard = sceneviews.Recorders("responses").play(CLIPS, RATE, 1, [0, 1])
    assert torch.cosine_similarity(heard[:, 40:], CLIPS[:, :-40]).abs().min() > 0.99


def test_only_training_clips_meet_recorders_and_more_of_them_reuse_the_cache(manifest):
    typed = quick_settings(manifest, "views=layers", "model=none", "views.recorders=2", "cache_dir=cache")
    plan = preparation.extract(run.start(settings.compose(typed)))
    heard, (split,) = preparation.load(plan).streams["recorder 2"], plan.splits
    assert heard[split.train].any(1).all() and not heard[split.test].any()
    before = vectors()
    assert len(before) == 2 * 45 + 2 * 36
    train(manifest, "views=layers", "model=none", "views.recorders=3", "cache_dir=cache")
    assert vectors().items() > before.items() and len(vectors()) == len(before) + 36


def test_recorder_views_pair_each_clip_with_itself():
    clean = torch.randn(30, 6, generator=torch.Generator().manual_seed(0))
    offsets = torch.linspace(-9, 9, 30)[:, None] * torch.eye(6)[0]
    streams = {"layers": clean, "recorder 1": clean + offsets, "recorder 2": clean - offsets}
    data = sceneviews.EmbeddingSet(streams, torch.arange(30) % 3, layers={"embedding": 2, "deep": 4})
    scheme = sceneviews.RecorderViews(recorders=2, nuisance_components=1).fit(data)
    heard, rows = scheme.line_up(data, np.random.default_rng(0))
    first, second, third = (view[chosen] for view, chosen in zip(scheme.transform(heard), rows, strict=True))
    assert first.std() > 0.1  # NAP took out the one direction in which the recorders differ, and nothing else.
    torch.testing.assert_close((second, third), (first, first), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("views=names", "features=clap"),
        ("views=layers views.layers=[nowhere]", "must list some of these: embedding"),
        ("views=recorders views.impulse_responses=nowhere", "nowhere"),
        ("views=recorders views.recorders=0", "1 or more"),
    ],
)
def test_what_cannot_work_is_refused(manifest, typed, message):
    assert message in train_refusal(manifest, *typed.split())
