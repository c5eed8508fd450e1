from pathlib import Path

import numpy as np
import pytest
from pages import HOSTILE, Page
from support import RATE, cli, make_embeddings, read_rows, refusal, scene, train, write_audio, write_rows

from sceneviews.experiments import reviewing
from sceneviews.reporting.sounds import openings

PLAIN = "views=none", "model=none"


def pitch(sound):
    samples, rate = sound
    return np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)


def test_wrong_labels_among_stretches_come_first_and_play_their_own_sound(monkeypatch):
    """Six files alternate between a low and a high hum, each second. One of each has the other's label."""
    rows = [["filename", "start", "end", "label"]]
    for night in range(6):
        seconds = [scene((300, 2100)[second % 2], 10 * night + second, 1) for second in range(8)]
        name = write_audio(f"night{night}.{'mp3' if night == 4 else 'flac'}", np.concatenate(seconds)).name
        rows += [[name, second, second + 1, HOSTILE[second % 2]] for second in range(8)]
    run = train(write_rows("clips.csv", rows).absolute(), *PLAIN).folder
    rows[1 + 8 + 2][3], rows[1 + 32 + 5][3] = HOSTILE[1], HOSTILE[0]
    write_rows("clips.csv", rows)

    outcome = cli("review", run, "--top", 5)
    assert outcome.status == 0 and "For 2 of 48 clips" in outcome.out, outcome
    ranking, page = read_rows(run / "review.csv"), Page(run, "review.html")
    found = {
        row["filename"]: (row["other_class"], pitch(sound))
        for row, sound in zip(ranking[:2], page.sounds[:2], strict=True)
    }
    assert found == {
        "night1.flac@2-3": ("'=cmd()", pytest.approx(300, rel=0.06)),
        "night4.mp3@5-6": ("<b>x</b>", pytest.approx(2100, rel=0.06)),
    }
    assert len(ranking) == 48 and len(page.sounds) == 5 and "<b>x" not in page.text
    assert all(len(samples) / rate == pytest.approx(1, abs=0.1) for samples, rate in page.sounds)

    assert "--overwrite" in refusal("review", run) and "--top" in refusal("review", run, "--top", 0)
    monkeypatch.setattr(reviewing, "_PAGE_SECONDS", 12)
    assert cli("review", run, "--out", "again").status == 0
    assert [len(samples) / rate < 0.4 for samples, rate in Page("again", "review.html").sounds] == [True] * 48


def test_a_mislabelled_location_does_not_vouch_for_itself():
    """The eight clips of one location are nearly one vector. Dealt apart, each would confirm the others' label."""
    random, places = np.random.default_rng(0), np.arange(40).repeat(8)
    labels = places % 2
    rows = 1.5 * labels[:, None] + random.normal(size=(40, 60))[places] + 0.01 * random.normal(size=(320, 60))
    labels[places == 7] = 0
    np.savez("vectors.npz", embeddings=rows, label=np.array(["bus", "park"])[labels], location=places)
    run = train(Path("vectors.npz").absolute(), *PLAIN).folder
    assert "For 8 of 320 clips" in cli("review", run).out
    assert {int(row["line"]) for row in read_rows(run / "review.csv")[:8]} == set(range(57, 65))
    assert "nothing to listen to" in Page(run, "review.html").text


def test_a_class_from_one_location_is_named_and_not_blamed():
    run = train(make_embeddings(), *PLAIN).folder
    make_embeddings(label=lambda labels, arrays: np.where(arrays["location"] == "1-1-2", "clas 1", labels))
    assert "2 clips cannot be judged" in cli("review", run).out
    last = read_rows(run / "review.csv")[-2:]
    assert [(row["label"], row["doubt"], row["other_class"]) for row in last] == [("clas 1", "", "")] * 2


def test_a_long_whole_file_is_cut_short():
    path = write_audio("long.wav", scene(300, 0, 3))
    assert [(place, len(samples)) for place, samples in openings(path, [None], 2, None)] == [(0, 2 * RATE)]


def test_a_default_run_is_reviewed_by_its_layers_which_ignore_gain():
    """Each class has its own gain, but for one clip. The plain embedding would take that clip for the other class."""
    rows = [["filename", "label"]]
    for seed in range(30):
        gain = 0.02 if seed % 2 or seed == 4 else 1
        write_audio(f"{seed}.wav", gain * scene((300, 2100)[seed % 2], seed), subtype="FLOAT")
        rows.append([f"{seed}.wav", "ab"[seed % 2]])
    rows[1 + 7][1] = "a"
    settings = "dataset=manifest", f"dataset.path={write_rows('clips.csv', rows)}", "features=logmel"
    run = train(None, *settings).folder
    outcome = cli("review", run)
    assert "For 1 of 30 clips" in outcome.out and " 0 clips extracted" in outcome.err
    assert read_rows(run / "review.csv")[0]["filename"] == "7.wav"
