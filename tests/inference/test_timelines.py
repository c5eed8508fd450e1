import csv
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import RATE, cli, read_rows, refusal, scene, write_audio

import sceneviews
from sceneviews.inference.scores import Scores
from sceneviews.inference.sources import sliding
from sceneviews.inference.timeline import Timeline, Windows


def timeline_of(letters, classes=("a", "b"), hop=5.0, segment=5.0):
    """A window for each letter: a class, `?` for unknown or `.` for silence."""
    rows = {"a": [0.9, 0.1], "b": [0.2, 0.8], "?": [0.0, 1.0], ".": [0.0, 0.0]}
    kinds, starts = np.array(list(letters)), hop * np.arange(len(letters))
    probabilities, distances = np.array([rows[letter] for letter in letters]), np.where(kinds == ".", np.nan, 1)
    scores = Scores(list(classes), probabilities, distances, kinds == ".", kinds == "?", np.empty((len(kinds), 0)))
    return Timeline(
        "night.wav", RATE, Windows(segment, hop), starts, starts + segment, scores, np.ones(len(kinds), int)
    )


def letters_of(timeline):
    return "".join({"unknown": "?", "silence": "."}.get(one.label, one.label) for one in timeline)


@pytest.fixture
def walk():
    """Three seconds of bus with a glitch of park, three of cafe, and one of a dead microphone."""
    pitches = [300, 300, 2100, 300, 300, 300, *[900] * 6]
    return write_audio("walk.wav", np.concatenate([*map(scene, pitches, range(100, 112)), np.zeros(RATE)]))


def test_windows_without_a_hop_lie_end_to_end_and_leave_no_scrap(run):
    write_audio("walk.wav", np.concatenate([scene(300, 1), scene(2100, 2), scene(900, 3, 0.6)]))
    rows = read_rows(cli("predict", run, "walk.wav", "--segment", 0.5).out)
    assert list(rows[0]) == ["filename", "label", "probability", "start", "end"]
    assert [(row["label"], row["start"], row["end"]) for row in rows] == [
        ("bus", "0.0", "0.5"),
        ("park", "0.5", "1.0"),
        ("cafe", "1.0", "1.6"),
    ]


@given(st.lists(st.integers(1, 40), min_size=1, max_size=8), st.integers(1, 20), st.integers(0, 19))
def test_windows_cover_a_recording_however_its_blocks_fall(blocks, hop, overlap):
    samples, size = torch.arange(sum(blocks)), hop + overlap
    *whole, last = sliding(samples.split(blocks), size, hop)
    assert all(window.equal(samples[number * hop :][:size]) for number, window in enumerate(whole))
    assert last.equal(samples[len(whole) * hop :]) and 0 < len(last) <= size + hop // 2
    assert not whole or len(last) >= size - hop / 2


def test_windows_are_cut_while_the_recording_is_read():
    def blocks():
        for _ in range(200):
            yield torch.from_numpy(np.ones(100_000, np.float32))

    tracemalloc.start()
    count = sum(1 for _ in sliding(blocks(), 80_000, 40_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 499 and peak < 5 * 400_000


@pytest.mark.parametrize(
    ("windows", "smoothed"),
    [
        ("aaabaaaabbbbabbb", "aaaaaaaabbbbbbbb"),
        ("aaa?aaaa????b???", "aaaaaaaa????????"),
        ("aaa.aa....b.bb", "aaa.aa....b.bb"),
        ("b", "b"),
    ],
)
def test_smoothing_removes_glitches_and_leaves_silence(windows, smoothed):
    assert letters_of(timeline_of(windows).smoothed(20)) == smoothed


def test_smoothing_by_default_reaches_the_neighbours_of_long_windows():
    assert letters_of(timeline_of("aabaa", hop=60.0, segment=60.0).smoothed()) == "aaaaa"


def test_merged_stretches_meet_in_the_middle_of_the_overlap():
    merged = timeline_of("aab?.", hop=2.0, segment=4.0).merged()
    assert [(one.label, one.start, one.end, one.clips) for one in merged] == [
        ("a", 0, 5, 2),
        ("b", 5, 7, 1),
        ("unknown", 7, 9, 1),
        ("silence", 9, 12, 1),
    ]
    assert next(iter(merged)).probability == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("windows", "label"), [("abb.....", "b"), ("aab??", "a"), ("a??", "unknown"), ("..", "silence")]
)
def test_a_verdict_ignores_silence_and_follows_most_windows(windows, label):
    assert timeline_of(windows).verdict().label == label


@pytest.mark.parametrize("name", ["a\tb\r\nc\u2028d", "=1+1", '"=1+1"', "\t@SUM(A1)", "$\\frac$ <b>"])
def test_a_class_name_stays_text_in_every_format(name):
    timeline = timeline_of("ab", classes=(name, "b"))
    for kind, lines, cells in (("audacity", 2, 3), ("raven", 3, 11)):
        assert [len(line.split("\t")) for line in timeline.text(kind).splitlines()] == [cells] * lines
    for kind, delimiter in (("audacity", "\t"), ("raven", "\t"), ("csv", ",")):
        timeline.write("labels", kind)
        with Path("labels").open(newline="", encoding="utf-8-sig") as file:
            as_a_spreadsheet_reads = [cell for row in csv.reader(file, delimiter=delimiter) for cell in row]
        assert not any(cell.strip().startswith(("=", "@")) for cell in as_a_spreadsheet_reads)
    timeline.plot("picture.svg")
    assert "<b>" not in Path("picture.svg").read_text("utf-8")


def test_the_command_and_python_give_the_same_timeline(run, walk):
    options = "--segment", 0.5, "--smooth", 2, "--merge", "--format", "audacity"
    assert cli("predict", run, walk, *options, "--out", "walk.txt", "--plot", "walk.png").status == 0
    expected = "0.000000\t3.000000\tbus\n3.000000\t6.000000\tcafe\n6.000000\t7.000000\tsilence\n"
    assert Path("walk.txt").read_text() == expected == cli("predict", run, walk, *options).out
    assert sceneviews.load(run).timeline(walk, segment=0.5).smoothed(2).merged().text("audacity") == expected
    assert Path("walk.png").read_bytes().startswith(b"\x89PNG")
    assert "park" in cli("predict", run, walk, "--segment", 0.5, "--merge").out
    assert "park" not in cli("predict", run, "--smooth", walk, "--segment", 0.5, "--merge").out


def test_a_hop_gives_overlapping_windows_with_an_embedding_each(run, walk):
    rows = read_rows(cli("predict", run, walk, "--segment", 1, "--hop", 0.25, "--embeddings", "rows.npy").out)
    assert [(float(row["start"]), float(row["end"])) for row in rows] == [(n / 4, n / 4 + 1) for n in range(25)]
    assert len(np.load("rows.npy")) == 25


def test_each_recording_gets_a_raven_table_of_its_own(run):
    write_audio("sites/north/a.wav", scene(300, 0))
    write_audio("sites/south/a.wav", scene(900, 0))
    assert cli("predict", run, "sites", "--segment", 1, "--format", "raven", "--out", "tables").status == 0
    for site, label in (("north", "bus"), ("south", "cafe")):
        lines = Path("tables", site, "a.Table.1.selections.txt").read_text().splitlines()
        (row,) = csv.DictReader(lines, delimiter="\t")
        assert (row["Annotation"], row["End Time (s)"], row["High Freq (Hz)"]) == (label, "0.500000", "4000.0")
        assert Path(row["Begin Path"]).samefile(f"sites/{site}/a.wav")


def test_one_verdict_for_each_recording_or_location(run, walk):
    for number, pitch in enumerate([2100, 300, 2100]):
        write_audio(f"sites/north/{number}.wav", scene(pitch, number))
    write_audio("sites/south/0.wav", scene(900, 0))
    rows = read_rows(cli("predict", run, "sites", "--pool", "location").out)
    assert [(row["filename"], row["label"], row["clips"]) for row in rows] == [
        ("sites/north", "park", "3"),
        ("sites/south", "cafe", "1"),
    ]
    (row,) = read_rows(cli("predict", run, walk, "--segment", 0.5, "--pool", "recording").out)
    assert (row["filename"], row["label"], row["clips"]) == ("walk.wav", "cafe", "14")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--merge", "add --segment"),
        ("--hop 1", "add --segment"),
        ("--segment 0", "0.1 to 3,600"),
        ("--segment nan", "0.1 to 3,600"),
        ("--segment 1 --hop 2", "up to the segment"),
        ("--segment 5 --smooth 5", "give 10 or more"),
        ("--segment 1 --merge --pool recording", "cannot go with --merge"),
        ("--segment 1 --plot a.doc", "must end in .png"),
        ("--segment 1 --format raven --probabilities", "has none"),
        ("walk.wav --segment 1 --format audacity", "name a folder"),
    ],
)
def test_options_that_would_have_no_effect_are_refused(run, walk, options, message):
    assert message in refusal("predict", run, walk, *options.split())


def test_a_bare_option_does_not_take_the_next_files_name_for_its_value(run, walk):
    expected = cli("predict", run, walk, "--segment", 0.5, "--smooth", "--unknown").out
    assert cli("predict", "--unknown", run, "--smooth", walk, "--segment", 0.5).out == expected != ""
