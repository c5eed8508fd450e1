"""Stretches of long files as clips: from manifests, Audacity, Raven and corrected timelines."""

from pathlib import Path

import numpy as np
import pytest
from support import cli, scene, train, write_audio, write_rows

from sceneviews import Folders, Manifest, SceneviewsError
from sceneviews.data.numbers import seconds
from sceneviews.data.protocol import make_protocol
from sceneviews.data.splits import Splits

ROWS = [(0, 0.5, "hum"), (0.5, 1, "whistle"), (1, 1.5, "hum"), (1.5, 2, "whistle")]
RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)"
EXPECTED = [(f"night{n}.flac@{start}-{end}", label, (start, end)) for n in range(2) for start, end, label in ROWS]


@pytest.fixture(autouse=True)
def nights(empty_folder):
    for number in range(2):
        write_audio(f"field/night{number}.flac", scene(300, number, 2))


def summary(corpus):
    assert not corpus.problems and all(clip.path.exists() and not clip.groups for clip in corpus.clips)
    return [(clip.id, clip.label, clip.stretch) for clip in corpus.clips]


def manifest_of(*rows, header="filename,start,end,label", **settings):
    Path("field/clips.csv").write_text("\n".join([header, *rows]))
    return Manifest("field/clips.csv", **settings).read()


@pytest.mark.parametrize("text", ["3723.5", "3723,5", "62:03.5", "1:02:03.500", "01:02:03,5", "3723.5 s", "3.7235e3"])
def test_ways_to_write_a_time(text):
    assert seconds(text) == 3723.5


@pytest.mark.parametrize(
    "header", ["file,start_time,end_time,label", "File,Start (s),End (s),Class", "path,onset,offset,scene"]
)
def test_a_manifest_of_stretches(header):
    rows = [f"night{n}.flac,{start},0:00:0{end},{label}" for n in range(2) for start, end, label in ROWS]
    assert summary(manifest_of(*rows, header=header)) == EXPECTED


def test_a_start_with_a_duration_and_a_row_without_times():
    corpus = manifest_of("night0.flac,0.5,1,hum", "night1.flac,,,hum", header="file,offset,duration,label")
    assert summary(corpus) == [("night0.flac@0.5-1.5", "hum", (0.5, 1.5)), ("night1.flac", "hum", None)]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ("1.5,2.5", "line 3 (1.5-2.5 s of night0.flac, which lasts 2.00 s)"),
        ("2,2.01", "line 3 (2-2.01 s"),
        ("1,0.5", "lines 3: the end is before the start"),
        ("-1,1", "lines 3: the start '-1' is not a time"),
        ("1,", "lines 3: the end '' is not a time"),
        ("0:61,nan", "lines 3: the start '0:61' is not a time"),
    ],
)
def test_a_bad_time_is_named_by_its_line(times, message):
    (problem,) = manifest_of("night0.flac,0,2.01,hum", f"night0.flac,{times},hum").problems
    assert message in problem


def test_times_in_a_source_recording_leave_the_files_whole():
    corpus = manifest_of("night0.flac,30,32,hum", "night1.flac,50,52,hum")
    assert [clip.stretch for clip in corpus.clips] == [None, None] and "source recording" in corpus.notes[0]
    assert manifest_of("night0.flac,30,31,hum", "night1.flac,50,51,hum").problems
    assert not manifest_of("night0.flac,6 May,7 May,hum", columns={"start": "none"}).problems


def test_times_that_were_not_recognised_do_not_train_whole_files():
    corpus = manifest_of("night0.flac,0,1,hum", "night0.flac,1,2,whistle", header="file,von,bis,label")
    assert "dataset.columns.start" in make_protocol(corpus, ["a", "a"], Splits(), []).problems[0]
    named = Manifest("field/clips.csv", columns={"start": "von", "end": "bis"}).read()
    assert [clip.stretch for clip in named.clips] == [(0, 1), (1, 2)]


def test_each_stretch_has_an_id_of_its_own():
    corpus = manifest_of("night0.flac,0,1,hum", "night0.flac,0,1,whistle", "../field/night0.flac,0,1,hum")
    assert [clip.id for clip in corpus.clips] == ["night0.flac@0-1", "night0.flac@0-1#2"]


def audacity(number):
    lines = [f"{start:.6f}\t{end:.6f}\t{label}\n\\\t100.0\t900.0\n" for start, end, label in ROWS]
    return "".join(lines) + "1,000000\t1,000000\tclick\n0.2\t0.4\t\n0.3\t0.4\tunknown\n"


def raven(number):
    lines = [
        f"{n}\t{view} 1\t1\t{start}\t{end}\t0\t4000\t{label}"
        for n, (start, end, label) in enumerate(ROWS, 1)
        for view in ("Waveform", "Spectrogram")
    ]
    return "\n".join([f"{RAVEN}\tAnnotation", *lines])


@pytest.mark.parametrize(
    ("write", "name", "encoding"),
    [
        (audacity, "night{}.txt", "utf-8"),
        (audacity, "night{}.flac.txt", "utf-8-sig"),
        (audacity, "labels/night{}_labels.txt", "utf-16"),
        (raven, "night{}.Table.1.selections.txt", "cp1252"),
    ],
)
def test_annotations_in_a_folder_or_one_by_one(write, name, encoding):
    Path("field/labels").mkdir()
    Path("field/README.txt").write_text("Two nights.")
    write_audio("field/spare.wav", scene(300, 0))
    for number in range(2):
        Path("field", name.format(number)).write_text(write(number), encoding, newline="\r\n")
    corpus = Folders("field").read()
    assert summary(corpus) == EXPECTED and "not used: spare.wav" in corpus.notes[-1]
    assert summary(Manifest(Path("field", name.format(0))).read()) == EXPECTED[:4]


def test_one_raven_table_of_several_recordings_from_another_computer():
    lines = [
        f"1\tSpectrogram 1\t1\t{2 * n + start}\t{2 * n + end}\t0\t4000\tD:\\May\\night{n}.flac\t{start}\t{label}"
        for n in range(2)
        for start, end, label in ROWS
    ]
    Path("field/all.txt").write_text("\n".join([f"{RAVEN}\tBegin Path\tFile Offset (s)\tCall", *lines]))
    with pytest.raises(SceneviewsError, match=r"dataset\.columns\.label"):
        Folders("field").read()
    assert summary(Folders("field", columns={"label": "Call"}).read()) == EXPECTED


def test_faults_in_annotations_name_their_file():
    Path("field/night0.txt").write_text("0\t1\thum\n1\t9\thum\n")
    Path("field/night7.txt").write_text("0\t1\thum\n")
    outside, orphan = Folders("field").read().problems
    assert outside.startswith("night0.txt") and "line 2" in outside and "night7.txt annotates night7" in orphan


def test_annotated_recordings_in_train_and_test_folders():
    for number, side in enumerate(["train", "test"]):
        Path("field", side).mkdir()
        Path(f"field/night{number}.flac").rename(f"field/{side}/night.flac")
        Path(f"field/{side}/night.txt").write_text(audacity(number))
    clips = Folders("field").read().clips
    assert [(clip.split, clip.path.parent.name) for clip in clips[::4]] == [("test", "test"), ("train", "train")]


def test_a_corrected_timeline_names_its_files_from_the_working_folder():
    Path("out/may").mkdir(parents=True)
    rows = [["'-6 dB", 0.9, 0, 1, 3, 2], ["unknown", "", 1, 1.5, 9, 1], ["", 0.4, 1.5, 2, 1, 1]]
    header = ["filename", "label", "probability", "start", "end", "distance", "clips"]
    corpus = Manifest(write_rows("out/may/line.csv", [header, *(["field/night0.flac", *row] for row in rows)])).read()
    assert summary(corpus) == [("field/night0.flac@0-1", "-6 dB", (0, 1))] and "lines 3, 4" in corpus.notes[0]


def test_segments_cover_stretches_and_whole_files():
    corpus = manifest_of("night0.flac,0.2,1.6,hum", "night0.flac,1.6,1.7,click", "night1.flac,,,hum", segment=0.6)
    found = [clip.stretch for clip in corpus.clips]
    assert np.allclose(found, [(0.2, 0.8), (0.8, 1.6), (1.6, 1.7), (0, 0.6), (0.6, 1.2), (1.2, 2)])


@pytest.mark.parametrize(("write", "header"), [(audacity, ""), (audacity, "Start\tEnd\tLabel\n"), (raven, "")])
def test_a_title_above_annotations(write, header):
    for number in range(2):
        Path(f"field/night{number}.txt").write_text(f"Second visit\n\n{header}{write(number)}")
    assert summary(Folders("field").read()) == EXPECTED


def test_a_slip_in_the_first_label_does_not_hide_its_file():
    Path("field/night0.txt").write_text(audacity(0))
    Path("field/night1.txt").write_text("O.0\t1\thum\n1\t2\twhistle\n")
    (problem,) = Folders("field").read().problems
    assert problem.startswith("night1.txt, lines 1: the start 'O.0'")


def test_a_manifest_of_numbered_files_is_no_label_file():
    Path("field/night0.flac").rename("field/7.flac")
    assert manifest_of("7\t1\thum", header="file name\tfold\tlabel").clips[0].path == Path("field/7.flac")


@pytest.mark.parametrize(
    ("first", "second", "is_clear"),
    [
        ("0;1", "1,200;1,205", False),
        ("0.5;1.5", "1,200;1,205", False),
        ("0,5;1,5", "1.200;1.205", False),
        ("0;0,5", "1,200;1,205", True),
        ("1,000;1,100", "1,200;1,205", True),
        ("0;1", "1.200;1.205", True),
    ],
)
def test_a_thousands_separator_is_not_taken_for_a_decimal_one(first, second, is_clear):
    corpus = manifest_of(f"night0;{first};hum", f"night0;{second};hum", header="file;start;end;label")
    if is_clear:
        assert summary(corpus)[1][2] == (1.2, 1.205)
    else:
        assert "line 3" in corpus.problems[0] and "thousands" in corpus.problems[0]


PLAIN = ("features=logmel", "views=none", "model=none")


def test_stretches_train_a_model_whose_timelines_train_again():
    for number in range(5):
        parts = [scene(300 if label == "hum" else 2000, 4 * number + n) for n, (_, _, label) in enumerate(ROWS)]
        write_audio(f"field/night{number}.flac", np.concatenate(parts))
    rows = [[f"night{number}", *row] for number in range(5) for row in ROWS]
    first = train(write_rows("field/clips.csv", [["file", "start", "end", "label"], *rows]), *PLAIN)
    assert first.metrics["accuracy"] == 1

    def outcome(run):
        return [
            (Path(row["filename"].replace(".flac", "")).name, row["label"], row["true_label"])
            for row in run.predictions
        ]

    for kind in ("csv", "audacity", "raven"):
        out = "timeline.csv" if kind == "csv" else "field"
        written = cli("predict", first.folder, "field", "--segment", 0.5, "--merge", "--format", kind, "--out", out)
        assert written.status == 0, written.err
        again = train(out, *PLAIN) if kind == "csv" else train(None, "dataset=folders", "dataset.root=field", *PLAIN)
        assert outcome(again) == outcome(first)
        for path in Path("field").glob("*.txt"):
            path.unlink()


@pytest.mark.parametrize(
    ("name", "classes", "folds"),
    [
        ("segments/clips.csv", "hum (20), whistle (20)", 1),
        ("segments", "hum (20), whistle (20)", 1),
        ("excel/windows_1252.csv", "café (12), mañana (12)", 1),
        ("excel/unicode_text.txt", "café (12), mañana (12)", 1),
        ("excel/workbook.xlsx", "café (12), mañana (12)", 1),
        ("urbansound8k/metadata/UrbanSound8K.csv", "engine_idling (12), siren (12)", 3),
        ("esc50/meta/esc50.csv", "engine (12), siren (12)", 3),
        ("class_named_train", "bus (12), train (12)", 1),
    ],
)
def test_the_reference_inputs(reference, name, classes, folds):
    path = reference / "inputs" / name
    run = train(None, "dataset=folders", f"dataset.root={path}", *PLAIN) if path.is_dir() else train(path, *PLAIN)
    assert f"2 classes: {classes}." in run.err
    assert run.metrics["accuracy"] == 1 and len(run.metrics["folds"]) == folds


@pytest.mark.parametrize("line", ['0\t1\t"rain, heavy"', '"0"\t"1"\t"rain, heavy"'])
def test_labels_that_a_spreadsheet_quoted(line):
    Path("field/night0.txt").write_text(line)
    assert summary(Folders("field").read()) == [("night0.flac@0-1", "rain, heavy", (0, 1))]
