import unicodedata
from pathlib import Path

import numpy as np
import pytest
from support import edited, read_rows, scene, train, train_refusal, write_audio, write_rows

from sceneviews import Embeddings, Folders, Manifest, SceneviewsError


def in_header(change):
    return lambda text: change(text.partition("\n")[0]) + "\n" + text.partition("\n")[2]


FORMS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "header case": in_header(str.title),
    "stray spaces": lambda text: text.replace(",", " , "),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n,,,,,\n"),
    "title": lambda text: "Field recordings; spring, 2026\n\n" + text,
    "backslashes": lambda text: text.replace("audio/", ".\\audio\\"),
    "quotes": lambda text: "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines()),
    "trailing separators": lambda text: text.replace("\n", ",,\n"),
    "common names": in_header(lambda line: line.replace("filename,label", "path,Scene Label")),
    "split words": lambda text: text.replace("train", "Training").replace("test", "EVAL"),
    "file name case": lambda text: text.replace("audio/", "Audio/").replace(".wav", ".WAV"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_manifest_saved_another_way_gives_the_same_predictions(manifest, form):
    Path("audio").symlink_to(manifest.parent / "audio")
    Path("saved.csv").write_bytes(FORMS[form](manifest.read_text()).encode())
    cheap = ("views=none", "model=none", "classifier=knn")
    clean, saved = (train(path, *cheap).predictions for path in (manifest, "saved.csv"))
    assert [row | {"filename": ""} for row in saved] == [row | {"filename": ""} for row in clean]


def test_labels_stay_as_typed():
    labels = ["NA", "001", "1", "cafe/restaurant", "null", "駅", "a, b", "1e3"]
    write_rows("clips.csv", [["filename", "label"], *(["a.wav", label] for label in labels)])
    assert [clip.label for clip in Manifest("clips.csv").read().clips] == labels


def test_accents_match_however_they_are_stored():
    write_audio(unicodedata.normalize("NFD", "café.wav"), scene(300, 0))
    write_rows("clips.csv", [["filename", "label"], ["café.wav", unicodedata.normalize("NFD", "café")]])
    (clip,) = Manifest("clips.csv").read().clips
    assert clip.path.exists() and clip.label == "café"


def test_other_columns_are_mapped_by_a_setting(manifest):
    path = edited(
        manifest, lambda rows: [{"Datei": row["filename"], "Szene (kurz)": row["label"]} for row in rows], "für.csv"
    )
    assert "dataset.columns.label=NAME" in train_refusal(path)
    assert train(path, "dataset.columns.filename=datei", "dataset.columns.label=Szene (kurz)").metrics["accuracy"] == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no header"),
        (b"filename,label\n", "no clips"),
        (b"filename,label\ncaf\x81.wav,a\n", "not UTF-8"),
        (b"filename,class,category\na.wav,a,b\n", "class, category"),
        (b"filename,label\na.wav,a\nb.wav,\n", "lines 3: no label"),
        (b"filename,label\na.wav,a,b\n", "lines 2: more cells"),
        (b"filename,label,split\na.wav,a,spare\n", "'spare' is not train"),
    ],
)
def test_an_unclear_table_is_refused_with_its_cause(content, message):
    Path("clips.csv").write_bytes(content)
    assert message in train_refusal("clips.csv")


def test_one_check_lists_every_problem_before_any_work(manifest):
    Path("broken.wav").write_text("not audio")
    Path("copy.wav").write_bytes((manifest.parent / "audio/bus-lyon-3.wav").read_bytes())

    def spoil(rows):
        rows[0]["filename"], rows[1]["filename"], rows[2]["label"] = "gone.wav", "broken.wav", "Bus"
        rows[4]["filename"], rows[9]["location"], rows[14]["label"] = "copy.wav", rows[8]["location"], "beach"

    message = train_refusal(edited(manifest, spoil), "cache_dir=cache")
    for expected in ("Missing: gone.wav", "broken.wav: not readable", "'Bus' (line 4)", "bus-lyon-3.wav = copy.wav"):
        assert expected in message
    for expected in ("both training and test: oslo-bus-3", "no training clips: beach"):
        assert expected in message
    assert {path.name for path in Path("cache").glob("*/*")} <= {"files"} and not Path("outputs").exists()


def test_names_that_match_no_files(manifest):
    message = train_refusal(manifest, f"dataset.root={manifest.parent / 'audio'}")
    assert "0 of 45 audio files found" in message and "audio/audio" in message and "doubled" in message


def test_skipped_files_are_counted(manifest):
    write_audio("nan.wav", np.full(900, np.nan), subtype="FLOAT")

    def spoil(rows):
        rows[0]["filename"], rows[1]["filename"] = "gone.wav", "nan.wav"

    metrics = train(edited(manifest, spoil), "audio.skip_bad=true").metrics
    assert metrics["skipped"] == {"gone.wav": "the file is missing", "nan.wav": "it holds NaN or infinite samples"}
    assert metrics["folds"][0]["train_clips"] == 34


def test_folds_give_a_mean_a_spread_and_a_model_for_each(manifest):
    path = edited(
        manifest,
        lambda rows: [
            {"filename": row["filename"], "label": row["label"], "fold": f"{n % 3 + 1}.0"} for n, row in enumerate(rows)
        ],
    )
    outcome = train(path, "features.bands=1", "model=none")
    scores = [fold["accuracy"] for fold in outcome.metrics["folds"]]
    assert [fold["name"] for fold in outcome.metrics["folds"]] == ["1", "2", "3"] and len(outcome.predictions) == 45
    assert (outcome.metrics["accuracy"], outcome.metrics["accuracy_std"]) == (np.mean(scores), np.std(scores, ddof=1))
    assert len(list(outcome.folder.glob("folds/*/model.json"))) == 3


@pytest.mark.parametrize("layout", ["{label}", "{split}/{label}", "{city}/{label}", "{split}/{city}/{label}"])
def test_folders(manifest, layout):
    rows = {Path(row["filename"]).name: row for row in read_rows(manifest)}
    for name, row in rows.items():
        (folder := Path("data", layout.format(**row))).mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(manifest.parent / row["filename"])
    for debris in (folder / "._a.wav", folder / ".DS_Store", Path("data/__MACOSX/bus/a.wav"), folder / "notes.txt"):
        debris.parent.mkdir(parents=True, exist_ok=True)
        debris.write_text("debris")
    clips = Folders("data").read().clips
    assert len(clips) == 45
    for clip in clips:
        assert layout.format(label=clip.label, split=clip.split, **clip.groups) == layout.format(**rows[clip.path.name])
    outcome = train(None, "dataset=folders", "dataset.root=data", "features=logmel", "model=none")
    assert outcome.metrics["accuracy"] == 1 and {row["true_label"] for row in outcome.predictions} == {
        "bus",
        "cafe",
        "park",
    }
    if layout == "{city}/{label}":
        assert len({row["city"] for row in outcome.predictions}) == 1


def test_unclear_folders_ask_for_a_layout():
    for name in ("bus/day1", "bus/day2", "park/pond", "park/gate"):
        write_audio(f"data/{name}/a.wav", scene(300, 0))
    with pytest.raises(SceneviewsError, match=r"dataset\.layout"):
        Folders("data").read()
    assert next(clip.groups for clip in Folders("data", "class/location").read().clips) == {"location": "day1"}


def test_vectors_from_a_table_with_decimal_commas():
    Path("vectors.csv").write_text("Label;f0;f1;City\nbus;0,5;-1;Oslo\npark;2;1e-1;Rome\n")
    corpus = Embeddings("vectors.csv").read()
    np.testing.assert_allclose(corpus.vectors["mixture"], [[0.5, -1], [2, 0.1]])
    assert [(clip.label, clip.groups) for clip in corpus.clips] == [
        ("bus", {"city": "Oslo"}),
        ("park", {"city": "Rome"}),
    ]
