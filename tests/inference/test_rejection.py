import math

import numpy as np
import pytest
from support import RATE, cli, edited, read_rows, refusal, scene, train, write_audio

import sceneviews

SILENCES = {
    "zeros": np.zeros(RATE // 2),
    "offset": np.full(RATE // 2, 0.2),
    "last bits": np.random.default_rng(0).integers(-2, 3, RATE // 2) / 32_768,
}
STRANGE = np.sign(scene(3, 0)) * np.random.default_rng(0).random(RATE // 2)


@pytest.mark.parametrize("kind", SILENCES)
def test_silence_gets_no_class_by_default(run, kind):
    (row,) = read_rows(cli("predict", run, write_audio("dead.wav", SILENCES[kind]), "--probabilities").out)
    assert (row["label"], row["probability"], row["probability_bus"]) == ("silence", "", "0.0")


def test_a_quiet_recording_is_not_silence(run):
    assert not sceneviews.load(run).predict(scene(300, 0) / 300, RATE)[0].rejected


def silent_rows(rows, label, count):
    for number in range(count):
        samples = np.random.default_rng(number).integers(-1, 2, RATE // 2) / 32_768
        path = write_audio(f"{label}{number}.wav", samples).absolute()
        rows.append(rows[number] | {"filename": str(path), "label": label, "location": f"{label}{number}"})


def test_silence_gets_the_class_that_was_learnt_from_it_but_not_one_with_a_stray_dead_clip(manifest):
    table = edited(manifest, lambda rows: silent_rows(rows, "mic off", 10))
    model = sceneviews.load(train(table, "views=none", "model=none").folder)
    found = model.predict([*SILENCES.values(), scene(900, 99)], RATE)
    assert [one.label for one in found] == ["mic off", "mic off", "mic off", "cafe"]

    model = sceneviews.load(
        train(edited(manifest, lambda rows: silent_rows(rows, "bus", 1)), "views=none", "model=none").folder
    )
    assert model.predict(SILENCES["zeros"], RATE)[0].label == "silence"


def test_a_clip_far_from_every_class_is_unknown_and_has_no_probability(run):
    model = sceneviews.load(run)
    (found,) = model.predict(STRANGE, RATE, unknown=True)
    assert found.label == "unknown" and math.isnan(found.probability) and found.rejected
    assert model.predict(STRANGE, RATE)[0].label in model.classes
    (row,) = read_rows(cli("predict", run, write_audio("a.wav", STRANGE), "--unknown").out)
    assert (row["label"], row["probability"]) == ("unknown", "") and float(row["distance"]) > 0


def test_the_share_sets_how_many_familiar_clips_pass(run):
    model, clips = sceneviews.load(run), [scene(300, seed) for seed in range(100, 140)]
    passed = {
        share: sum(not one.rejected for one in model.predict(clips, RATE, unknown=share)) for share in (0.3, True)
    }
    assert passed[0.3] <= 24 and passed[True] >= 28


def test_the_share_may_be_left_out_or_spelt_as_a_percentage(run):
    files = [write_audio(f"{seed}.wav", scene(300, seed)) for seed in range(100, 112)]
    default = cli("predict", run, *files, "--unknown").out
    assert cli("predict", run, "--unknown", *files).out == cli("predict", "--unknown", run, *files).out == default
    assert cli("predict", run, "--unknown", "95", *files).out == default
    strict = {cli("predict", run, "--unknown", share, *files).out for share in ("0.2", "20", "20%")}
    assert len(strict) == 1 and strict.pop().count("unknown") > default.count("unknown")
    for share in ("0", "101", "0,9"):
        assert "share of familiar clips" in refusal("predict", run, *files, "--unknown", share)
