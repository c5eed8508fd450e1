from pathlib import Path

import numpy as np
from support import cli, edited, read_rows, refusal, scene, seeded_soundnet, train, write_audio, write_rows

PLAIN = "views=none", "model=none"


def embed(data, *settings):
    outcome = cli("embed", data, "--out", "vectors.npz", *(settings or ["features=logmel"]))
    assert outcome.status == 0, outcome.err
    with np.load("vectors.npz") as archive:
        return dict(archive)


def test_training_on_the_file_gives_the_run_that_the_audio_gives(manifest):
    source = edited(manifest, lambda rows: [row | {"embeddings": "=café", "allow_pickle": "no"} for row in rows])
    soundnet = "features=soundnet", f"features.weights={seeded_soundnet(Path('weights.npy'))}"
    arrays = embed(source, *soundnet)
    for column in ("filename", "label", "split", "city", "device", "location", "allow_pickle"):
        assert arrays[column].tolist() == [row[column] for row in read_rows(source)]
    assert arrays["embeddings"].dtype == np.float32 and "foreground" not in arrays and not Path("outputs").exists()
    settings = "views=city", "model=mcca"
    from_audio = train(source, *soundnet, *settings)
    assert train(Path("vectors.npz").absolute(), *settings).predictions == from_audio.predictions


def test_stretches_of_one_file_stay_together_though_their_locations_differ():
    rows = [["filename", "start", "end", "label", "location"]]
    for night in range(10):
        hums = [scene((300, 2100)[second % 2], 10 * night + second, 1) for second in range(4)]
        write_audio(f"night{night}.wav", np.concatenate(hums))
        rows += [[f"night{night}.wav", s, s + 1, "ab"[s % 2], f"stop {night}-{s}"] for s in range(4)]
    arrays = embed(write_rows("clips.csv", rows))
    assert (arrays["recording"][5], arrays["start"][5], arrays["end"][5]) == ("night1.wav", 1, 2)
    tested = [row["filename"].partition("@")[0] for row in train(Path("vectors.npz").absolute(), *PLAIN).predictions]
    assert {tested.count(name) for name in tested} == {4}


def test_a_folder_of_one_class_and_its_stems():
    for seed in range(2):
        write_audio(f"recordings/bus/{seed}.wav", scene(300, seed))
    arrays = embed("recordings", "features=logmel", "dataset.layout=class", "views=fgbg")
    assert arrays["filename"].tolist() == ["bus/0.wav", "bus/1.wav"] and "split" not in arrays
    assert arrays["foreground"].shape == arrays["embeddings"].shape and arrays["background"].any(1).all()


def test_nothing_is_written_over(manifest):
    Path("vectors.npz").write_bytes(b"mine")
    assert "--overwrite" in refusal("embed", manifest, "--out", "vectors.npz", "features=logmel")
    assert ".npz" in refusal("embed", manifest, "--out", manifest, "--overwrite")
    assert "leave out dataset=" in refusal("embed", manifest, "--out", "other.npz", "dataset=demo")
    assert Path("vectors.npz").read_bytes() == b"mine"


def test_views_that_the_file_cannot_hold_are_refused(manifest):
    assert "no layers" in refusal("embed", manifest, "--out", "vectors.npz", "features=logmel", "views=recorders")
