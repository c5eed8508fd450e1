from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support import read_rows, refusal, scene, train, write_audio, write_dcase_lists

from sceneviews import Dcase, Litis, Published
from sceneviews.data.dcase import FOLDERS
from sceneviews.data.protocol import make_protocol
from sceneviews.data.splits import Splits

MVLEARN = [9.55341109, 8.21007521, 8.03537714, 7.66051293, 7.10929293, 6.05435069, 5.73656754, 4.98736753, 4.82492795]


def values(corpus, group, split):
    return {clip.groups[group] for clip in corpus.clips if clip.split == split}


@pytest.mark.parametrize(
    ("year", "train", "test", "classes"),
    [(2017, 4680, 1620, 15), (2018, 6122, 2518, 10), (2019, 9185, 4185, 10), (2020, 13962, 2968, 10)],
)
def test_the_official_counts(reference, year, train, test, classes):
    corpus = Dcase(year, reference / "data/metadata").read()
    assert Counter(clip.split for clip in corpus.clips) == {"train": train, "test": test}
    assert len(corpus.classes()) == classes
    (split,) = Splits().make(corpus, [str(clip.path) for clip in corpus.clips])
    (fit, held), locations = split.validation[0], corpus.groups()["location"]
    assert not set(locations[fit]) & set(locations[held]) and not set(locations[split.train]) & set(
        locations[split.test]
    )
    assert 0.15 < len(held) / train < 0.25


def test_milan_unseen_devices_and_the_2017_folds(reference):
    root = reference / "data/metadata"
    official, paper, mobile = (
        Dcase(2019, root).read(),
        Dcase(2019, root, unlisted=True).read(),
        Dcase(2020, root).read(),
    )
    assert values(official, "city", "test") - values(official, "city", "train") == {"milan"}
    assert sum(clip.split == "train" and clip.groups["city"] == "milan" for clip in paper.clips) == 1030
    assert "1,030" in paper.notes[0]
    assert values(mobile, "device", "test") - values(mobile, "device", "train") == {"s4", "s5", "s6"}
    folded = Dcase(2017, root, folds=True).read()
    assert [(len(fold.train), len(fold.test)) for fold in folded.splits] == [
        (3510, 1170),
        (3507, 1173),
        (3507, 1173),
        (3510, 1170),
    ]
    protocol = make_protocol(folded, [clip.id for clip in folded.clips], Splits(), [])
    assert not protocol.problems and not any("both training and" in note for note in protocol.notes)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("dcase2018", ["21.4 GB", "non-commercial", "dataset.download=true", "dataset.root=", "dcase2018_l3"]),
        ("dcase2019_l3", ["tens of MB", "non-commercial", "dataset.download=true", "dataset.root="]),
        ("litis", ["3,026", "dataset.root="]),
    ],
)
def test_without_the_data_the_error_gives_the_ways_to_it(name, expected):
    message = refusal("train", f"dataset={name}", "views=city", "model=dmcca")
    assert [part for part in expected if part not in message] == []


def test_the_headline_command_on_a_dcase_shaped_folder(reference):
    """One short clip of each scene and city of the sample, so some cells are empty."""
    folder, sample = Path("data", FOLDERS[2018][0]), reference / "data/tut2018_sample"
    cells = {(row["label"], row["city"]): row for row in read_rows(sample / "manifest.csv")}
    lists = {"train": [], "evaluate": []}
    for (label, city), row in cells.items():
        name = row["filename"].replace(".flac", ".wav")
        write_audio(folder / name, *soundfile.read(sample / row["filename"], frames=24_000))
        lists["evaluate" if city == "vienna" else "train"].append([name, label])
    write_dcase_lists(folder, lists)
    weights = reference / "reference/openl3/openl3_audio_seeded-v0_4_0.h5.gz"
    metrics = train(
        None, "dataset=dcase2018", "views=city", "model=dmcca", f"features.weights={weights}", "model.min_steps=10"
    ).metrics
    assert metrics["system"] == "OpenL3 + GroupViews + DeepMCCA + SVM" and metrics["extracted"] == len(cells)
    assert any("cells are empty" in note for note in metrics["notes"])


def test_litis_with_and_without_its_split_files():
    names = [f"{label}{number}.wav" for label in ("bus", "metro_rouen") for number in range(1, 6)]
    for name in names:
        write_audio(f"data/data_rouen/{name}", scene(300, 0, 0.01))
    seeded = Litis().read()
    assert seeded.classes() == ["bus", "metro-rouen"] and "seeded" in seeded.notes[0]
    assert [len(split.test) for split in seeded.splits] == [2] * 5
    Path("data/relation_wav_examples.txt").write_text("".join(f"{name} {10 - n}\n" for n, name in enumerate(names)))
    Path("data/fold3026-matrices_Learn.txt").write_text("2.0e+00 3.0e+00 9\n1 9 10\n")
    Path("data/fold3026-matrices_Test.txt").write_text("1 10\n2 3\n")
    assert [(split.train.tolist(), split.test.tolist()) for split in Litis().read().splits] == [
        ([8, 7, 1], [9, 0]),
        ([9, 1, 0], [8, 7]),
    ]


@pytest.mark.parametrize("lists", [False, True])
def test_published_validation_leaks_through_neither_mixup_nor_locations(reference, lists):
    corpus = Published(
        root=reference / "data", lists=reference / "data/metadata" if lists else None, mixup_rows=True
    ).read()
    (split,) = Splits().make(corpus, [clip.id for clip in corpus.clips])
    (fit, held), units = split.validation[0], corpus.groups()["location" if lists else "city"]
    assert (len(split.train), len(fit) + len(held), len(split.test)) == (7920, 6122, 2518)
    assert not any(corpus.clips[row].derived for row in [*fit, *held]) and not set(units[fit]) & set(units[held])


def test_paper_2s_presets_give_mvlearns_results(reference):
    metrics = train(
        None,
        "experiment=paper2_mcca",
        "dataset=dcase2018_soundnet",
        f"dataset.root={reference}/data/dcase2018_soundnet",
    ).metrics
    np.testing.assert_allclose(metrics["folds"][0]["eigenvalues"], MVLEARN, atol=1e-6)
    assert round(100 * metrics["baseline_accuracy"], 2) == 48.37
    assert 100 * metrics["accuracy"] == pytest.approx(45.79, abs=0.2)
