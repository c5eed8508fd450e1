import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from stored.make_examples import ROOT
from support import PITCHES, PROJECT, cli, make_embeddings, read_rows, refusal, scene, train, write_audio, write_rows

PLAIN = "views=none", "model=none"


@pytest.fixture(scope="module")
def plain_run(manifest, tmp_path_factory):
    return train(manifest, *PLAIN, folder=tmp_path_factory.mktemp("plain")).folder


def evaluate(*arguments, out="scores"):
    outcome = cli("evaluate", *arguments, "--out", out)
    assert outcome.status == 0, outcome.err
    outcome.folder = Path(out)
    return outcome


def test_on_its_own_data_a_model_is_scored_on_its_test_clips_alone(plain_run, manifest):
    before = {path: path.read_bytes() for path in plain_run.rglob("*") if path.is_file()}
    outcome, own = evaluate(plain_run, manifest), json.loads((plain_run / "metrics.json").read_text())
    assert outcome.metrics["accuracy"] == own["accuracy"] and "leaves out 36 of 45 clips" in outcome.out
    assert outcome.metrics["trained_on"] == [row["filename"] for row in read_rows(manifest) if row["split"] == "train"]
    assert sorted(row["left_out"] for row in outcome.predictions) == [""] * 9 + ["trained on"] * 36
    assert "not distinguishable from" in cli("compare", plain_run, "scores").out
    assert "not an empty folder" in refusal("evaluate", plain_run, manifest, "--out", plain_run)
    assert "evaluation" in refusal("report", "scores") and "evaluation" in refusal("review", "scores")
    assert before == {path: path.read_bytes() for path in plain_run.rglob("*") if path.is_file()}


def test_a_folder_with_other_spellings_a_renamed_copy_silence_and_an_unknown_class(plain_run, manifest):
    for seed, (folder, hum) in enumerate([("BUS", 300), ("BUS", 2100), ("Park", 2100), ("<b>owl", 1500)]):
        write_audio(f"new/{folder}/{seed}.wav", scene(hum, 100 + seed))
    write_audio("new/Park/dead.wav", np.zeros(4000))
    shutil.copy(manifest.parent / "audio/bus-lyon-0.wav", "new/BUS/renamed.wav")
    outcome = evaluate(plain_run, "new")
    metrics, page = outcome.metrics, Path("scores/report.html").read_text("utf-8")
    assert (metrics["accuracy"], metrics["unknown_classes"]) == (0.5, {"<b>owl": 1})
    assert metrics["trained_on"] == ["BUS/renamed.wav"]
    for text in ("'BUS' as 'bus'", "<b>owl (1)", "classes of the model: cafe", "count as wrong: Park/dead.wav"):
        assert text in outcome.out
    assert "Calibration" in page and "<b>owl" not in page and "aseline" not in page

    Path("new/Park/broken.wav").write_bytes(b"RIFF")
    assert "broken.wav" in refusal("evaluate", plain_run, "new")
    assert list(evaluate(plain_run, "new", "--skip-bad", out="skipping").metrics["skipped"]) == ["Park/broken.wav"]


def test_underscores_and_hyphens_read_as_spaces():
    train(make_embeddings(), "views=none", "model=none", folder="run")
    path = make_embeddings("new.npz", each=9, names=["class_0", "Class-1", "class 2", "class_3"], shift=0.4)
    assert evaluate(Path("run"), path).metrics["unknown_classes"] == {}


def test_data_that_leaves_nothing_to_score_is_refused(plain_run, manifest):
    write_rows("seen.csv", [["filename", "kind"], [manifest.parent / "audio/bus-lyon-0.wav", "bus"]])
    assert "was trained on" in refusal("evaluate", plain_run, "seen.csv", "dataset.columns.label=kind")
    write_rows("birds.csv", [["filename", "label"], [manifest.parent / "audio/bus-lyon-4.wav", "owl"]])
    assert "none of the classes" in refusal("evaluate", plain_run, "birds.csv")
    assert "trained on audio" in refusal("evaluate", plain_run, make_embeddings(names=[*PITCHES, "owl"]))
    assert "dataset.KEY=VALUE" in refusal("evaluate", plain_run, manifest, "features=clap")
    assert not Path("outputs").exists()


def test_other_stretches_of_a_training_recording_are_kept_out():
    hums = np.concatenate([scene((300, 2100)[second % 2], second, 1) for second in range(6)])
    for night in range(4):
        write_audio(f"night{night}.wav", hums * (1 - night / 10))

    def table(path, nights, seconds):
        rows = [[f"night{n}.wav", s, s + 1, "ab"[s % 2], "test" if n > 1 else "train"] for n in nights for s in seconds]
        return write_rows(path, [["filename", "start", "end", "label", "split"], *rows]).absolute()

    run = train(table("clips.csv", range(3), range(4)), *PLAIN).folder
    metrics = evaluate(run, table("later.csv", [0, 3], range(2, 6))).metrics
    assert metrics["trained_on"] == ["night0.wav@2-3", "night0.wav@3-4"]
    assert metrics["from_training_recordings"] == ["night0.wav@4-5", "night0.wav@5-6"]
    assert metrics["pooled_accuracy"] is None


def test_ready_embeddings_and_a_new_folder_each_time():
    outcome = train(make_embeddings(), *PLAIN, folder="run")
    for folder in ("run-on-vectors", "run-on-vectors-2"):
        assert cli("evaluate", "run", "vectors.npz").status == 0
        metrics = json.loads(Path("outputs", folder, "metrics.json").read_text())
        assert (metrics["accuracy"], len(metrics["trained_on"])) == (outcome.metrics["accuracy"], 96)


def test_a_model_of_the_first_release_finds_its_training_clips_in_its_run():
    with zipfile.ZipFile(PROJECT / "tests/stored/0.1.0.zip") as archive:
        archive.extractall()
    config = Path("runs/nap/config.yaml")
    config.write_text(config.read_text().replace(ROOT, str(Path.cwd())))
    outcome = evaluate("runs/nap", "clips.csv")
    assert len(outcome.metrics["trained_on"]) == 27 and "its run's data as it is now" in outcome.out
    shutil.copytree("runs/nap/model", "alone")
    assert "does not record its training clips" in evaluate("alone", "clips.csv", out="unsure").out

    Path("stranger.py").write_text("open('imported', 'w').close()\n")
    config.write_text(config.read_text().replace("kind: Manifest", "_target_: stranger.Reader"))
    assert "does not record" in evaluate("runs/nap", "clips.csv", out="wary").out and not Path("imported").exists()
