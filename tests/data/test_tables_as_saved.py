"""Tables as spreadsheets save them, and as public data sets ship them."""

import datetime
import os
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import scene, write_audio, write_rows

from sceneviews import Embeddings, Folders, Manifest, SceneviewsError
from sceneviews.core.tables import read_lines, write_csv
from sceneviews.data.kinds import kind_of
from sceneviews.data.protocol import make_protocol
from sceneviews.data.splits import Splits


def record(*names):
    return [write_audio(name, scene(300, 0, 0.2)).resolve() for name in names]


def paths(corpus):
    assert not corpus.problems
    return [clip.path.resolve() for clip in corpus.clips]


def protocol_of(corpus):
    return make_protocol(corpus, [clip.id for clip in corpus.clips], Splits(), [])


@given(
    st.lists(st.sampled_from("café mañana Straße œuf São Århus bus 1e3 l’été €5 Ærø __/#;".split()), min_size=1),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from([0, 3000]),
)
def test_text_is_read_in_each_encoding_wherever_its_accents_are(tmp_path_factory, labels, encoding, plain_rows):
    text = "filename;label\n" + "".join(f"{n}.wav;{label}\n" for n, label in enumerate(["bus"] * plain_rows + labels))
    (path := tmp_path_factory.mktemp("text") / "clips.csv").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert "".join(read_lines(path)) == text


@pytest.mark.parametrize("label", ["駅", "парк", "Łódź", "θάλασσα", "🚌", "سوق", "é", "Ã", "ß"])
def test_utf_8_is_never_taken_for_windows_1252(label):
    Path("clips.csv").write_text(f"filename,label\na.wav,{label}\n", "utf-8")
    assert Manifest("clips.csv").read().clips[0].label == label


def test_a_workbook_with_a_title_numbers_and_times():
    write_audio("7.wav", scene(300, 0, 3))
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me first"])
    sheet = workbook.create_sheet("clips")
    for row in (["Spring survey"], [], ["File", "Label", "Fold", "Start", "End"], [7, "café", 1.0, 0, 1.5], []):
        sheet.append(row)
    sheet.append(["7.wav", 2, 2, datetime.time(0, 0, 1), datetime.timedelta(seconds=2.5)])
    workbook.save("clips.xlsx")
    found = [(clip.id, clip.label, clip.fold, clip.line) for clip in Manifest("clips.xlsx").read().clips]
    assert found == [("7@0-1.5", "café", "1", 4), ("7.wav@1-2.5", "2", "2", 6)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("clips.xlsx", b"filename,label", "not a readable Excel workbook"),
        ("clips.xls", b"\xd0\xcf\x11\xe0\0\0\0\0", "save it as"),
        ("clips.csv", b'filename,label,note\na.wav,a,"5 inch\nb.wav,b,\n', "line 2: an unclosed quote"),
    ],
)
def test_an_unreadable_table_is_named(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(SceneviewsError, match=message):
        Manifest(name).read()


def test_a_table_of_ours_comes_back_with_its_odd_names():
    path = record("a.wav")[0].rename(os.fsdecode(b"-caf\xe9.wav"))
    write_csv(Path("clips.csv"), ["filename", "label"], [[path, "=loud"]])
    corpus = Manifest("clips.csv").read()
    assert paths(corpus) == [path.resolve()] and corpus.clips[0].label == "=loud"


def test_urbansound8k():
    rows = [[f"{n}-0.wav", 500 + n % 5, 0.0, 0.1, 1, n % 3 + 1, n % 2, ["engine", "siren"][n % 2]] for n in range(6)]
    files = record(*(f"set/audio/fold{row[5]}/{row[0]}" for row in rows))
    Path("set/metadata").mkdir()
    write_rows("set/metadata/US.csv", ["slice_file_name fsID start end salience fold classID class".split(), *rows])
    corpus = Manifest("set/metadata/US.csv").read()
    assert paths(corpus) == files and not any(clip.stretch for clip in corpus.clips)
    protocol = protocol_of(corpus)
    assert corpus.classes() == ["engine", "siren"] and len(protocol.splits) == 3 and not protocol.problems
    assert any("both training and test in fold 1: 500" in note for note in protocol.notes)


def test_esc50():
    files = record("set/audio/a.wav", "set/audio/b.wav")
    Path("set/meta").mkdir()
    Path("set/meta/esc50.csv").write_text(
        "filename,fold,target,category,esc10,src_file,take\na.wav,1,0,engine,False,5,A\nb.wav,2,1,siren,False,6,A\n"
    )
    corpus = Manifest("set/meta/esc50.csv").read()
    assert paths(corpus) == files and corpus.classes() == ["engine", "siren"]


@pytest.mark.parametrize("form", ["audio/{}", "{}", "{}.FLAC", "C:\\Users\\me\\{}.flac", "set/audio/{}.flac"])
def test_names_without_a_suffix_or_from_elsewhere(form):
    files = record("set/audio/a.flac", "set/audio/b.2.flac")
    write_rows("set/clips.csv", [["file", "class"], *([form.format(name), "x"] for name in ("a", "b.2"))])
    assert paths(Manifest("set/clips.csv").read()) == files


def test_a_name_is_never_guessed():
    record("a.wav", "a.flac", "b.wav", "old/c.wav")
    write_rows("clips.csv", [["file", "class"], ["a", "x"], ["b", "x"], ["c.wav", "x"]])
    corpus = Manifest("clips.csv").read()
    assert "a (line 2) could be" in corpus.problems[0] and not corpus.clips[2].path.exists()


def test_dev_is_validation():
    write_rows("clips.csv", [["file", "class", "split"], *(["a", "x", side] for side in ("train", "dev", "test"))])
    assert [clip.split for clip in Manifest("clips.csv").read().clips] == ["train", "validation", "test"]


def test_a_start_that_is_no_time_in_the_file_is_a_group():
    write_rows("clips.csv", [["file", "class", "start"], ["a", "x", "21:30"]])
    assert Manifest("clips.csv").read().clips[0].groups == {"start": "21:30"}


def test_a_location_under_two_cities_is_named_by_each_and_stays_on_one_side():
    rows = [[f"{n}.wav", "ab"[n % 2], ["Lisbon", "Lisboa"][n // 2 % 2], f"gate {n // 4}"] for n in range(80)]
    corpus = Manifest(write_rows("clips.csv", [["file", "class", "city", "location"], *rows])).read()
    assert [clip.groups["location"] for clip in corpus.clips[1:3]] == ["Lisbon/gate 0", "Lisboa/gate 0"]
    (split,) = protocol_of(corpus).splits
    assert len(split.test) == 16 and not set(split.train // 4) & set(split.test // 4)


def test_none_ignores_every_location_column():
    write_rows("clips.csv", [["file", "class", "location", "recording"], ["a", "x", "", "r1"]])
    assert Manifest("clips.csv").read().clips[0].groups == {"location": "", "recording": "r1"}
    assert Manifest("clips.csv", columns={"location": "none"}).read().clips[0].groups == {}


@pytest.mark.parametrize(
    ("folders", "layout"),
    [
        ("bus train", "class"),
        ("park/day1 park/day2 cafe/day1 cafe/day2", "class/group"),
        ("park/2024-05-01 cafe/2024-05-01 cafe/2024-05-02", "class/group"),
        ("day1/park day1/cafe day2/park", "city/class"),
        ("fold1/park fold1/cafe fold2/park fold2/cafe", "fold/class"),
        ("park/fold1 park/fold2 cafe/fold1 cafe/fold2", "class/fold"),
        ("train/bus train/train test/bus test/train", "split/class"),
        ("oslo/bus oslo/train rome/bus rome/train", "city/class"),
        ("oslo/c1 oslo/c2 rome/c1 rome/c2", "city/class"),
        ("0 1", "class"),
        ("park/siteA park/siteB cafe/siteA cafe/mic_b", "class/group"),
        ("oslo/party oslo/mice rome/party rome/mice", "city/class"),
        ("park/oslo park/rome street_traffic/oslo street_traffic/rome", None),
        ("owl/May owl/June frog/May frog/June", None),
        ("fold1 fold2", None),
        ("audio/fold1 audio/fold2", None),
        ("day1 day2", None),
        ("park/1 park/2 cafe/1 cafe/2", None),
        ("park/morning park/night cafe/morning cafe/night", None),
        ("bus park test", None),
        ("bus park train/bus train/park", None),
    ],
)
def test_a_layout_is_resolved_or_refused(folders, layout):
    for folder in folders.split():
        Path("data", folder).mkdir(parents=True)
        Path("data", folder, "a.wav").touch()
    if layout is None:
        with pytest.raises(SceneviewsError, match=r"dataset\.layout"):
            Folders("data").read()
        return
    corpus, level = Folders("data").read(), layout.split("/").index("class")
    assert corpus.notes == [f"The folders were read as {layout}."]
    assert corpus.classes() == sorted({folder.split("/")[level] for folder in folders.split()})
    assert {clip.fold for clip in corpus.clips} == ({"1", "2"} if "fold" in layout else {None})


def test_all_numbered_columns_are_features_and_the_rest_are_named():
    header = ["label", *(f"mfcc{n}" for n in range(1, 14)), "f0", "zcr", "note1", "note2"]
    write_rows("vectors.csv", [header, ["a", *range(15), "wet", "dry"]])
    corpus = Embeddings("vectors.csv").read()
    assert corpus.vectors["mixture"].tolist() == [list(range(14))]
    assert "mfcc1 to mfcc13, f0" in corpus.notes[0] and corpus.notes[0].endswith(": zcr.")
    assert Embeddings("vectors.csv", features=["ZCR", "mfcc1?"]).read().vectors["mixture"].tolist() == [
        [14, 9, 10, 11, 12]
    ]


def test_features_are_read_in_counting_order():
    names = sorted(f"f{n}" for n in range(12))
    write_rows("vectors.csv", [["label", *names], ["a", *(name[1:] for name in names)]])
    assert Embeddings("vectors.csv").read().vectors["mixture"].tolist() == [list(range(12))]


@pytest.mark.parametrize("columns", [{"location": "spto"}, {"split": "sied"}, {"locaton": "spot"}])
def test_a_misspelt_column_of_an_archive_is_refused(columns):
    np.savez("vectors.npz", x=np.eye(2), y=[0, 1], spot=[[4], [5]], side=["train", "test"])
    with pytest.raises(SceneviewsError, match=r"dataset\.columns"):
        Embeddings("vectors.npz", columns).read()
    clip = Embeddings("vectors.npz", {"location": "spot", "split": "side"}).read().clips[1]
    assert (clip.label, clip.groups["location"], clip.split) == ("1", "5", "test")


@pytest.mark.parametrize("column", ["filename", "recording"])
def test_vectors_of_stretches_stay_with_their_recording(column):
    rows = np.arange(41)
    labels = np.where(rows == 0, "unknown", rows % 2)
    arrays = {column: rows // 4, "location": rows, "start": rows, "end": rows + 1.0, "split": [""] * 41}
    np.savez("vectors.npz", embeddings=np.stack([rows, rows], 1), label=labels, **arrays)
    corpus = Embeddings("vectors.npz").read()
    numbers = corpus.vectors["mixture"][:, 0].numpy()
    (split,) = Splits().make(corpus, list(map(str, numbers)))
    assert numbers.tolist() == list(range(1, 41)) and set(corpus.groups()) == {"recording", "location"}
    assert len(split.test) and not set(numbers[split.train] // 4) & set(numbers[split.test] // 4)


@pytest.mark.parametrize("path", ["data", "clips.csv", "data/a/x.txt", "vectors.npz", "vectors.csv"])
def test_a_path_alone_says_how_to_read_it(path):
    record("data/a/x.wav", "data/b/y.wav", "data/b/z.wav")
    Path("data/a/x.txt").write_text("0\t0.1\ta\n0.1\t0.2\tb\n")
    Path("clips.csv").write_text("file,label\ndata/a/x.wav,a\ndata/b/y.wav,b\n")
    Path("vectors.csv").write_text("label,f0,f1\na,0,1\nb,1,0\n")
    np.savez("vectors.npz", embeddings=np.eye(2), label=["a", "b"])
    corpus = {"folders": Folders, "manifest": Manifest, "embeddings": Embeddings}[kind_of(Path(path))](path).read()
    assert corpus.classes() == ["a", "b"] and not corpus.problems and bool(corpus.vectors) == ("vectors" in path)


@pytest.mark.parametrize("cell", ["1,331", "", "#DIV/0!", "nan", "1e99", "1,331.29"])
def test_a_feature_that_is_no_plain_number_is_named(cell):
    write_rows("vectors.csv", [["label", "f0", "f1"], ["a", "\N{MINUS SIGN}0.5", "900"], ["b", "0.25", cell]])
    with pytest.raises(SceneviewsError, match=f"line 3: .*'{cell}'"):
        Embeddings("vectors.csv").read()
