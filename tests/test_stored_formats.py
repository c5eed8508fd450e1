"""What earlier releases wrote still opens. `stored/make_examples.py` made the examples."""

import json
import zipfile
from pathlib import Path

import pytest
from stored.make_examples import AUDIO, ROOT, RUNS, SMALL, VECTORS
from support import PROJECT, cli, read_rows, train


@pytest.fixture(autouse=True)
def examples(empty_folder):
    with zipfile.ZipFile(PROJECT / "tests/stored/0.1.0.zip") as archive:
        archive.extractall()
    for path in [*Path().rglob("*.json"), *Path().rglob("*.yaml")]:
        path.write_text(path.read_text("utf-8").replace(ROOT, str(Path.cwd())), "utf-8")


@pytest.mark.parametrize("name", [*RUNS, "adapted"])
def test_a_saved_model_gives_the_same_predictions(name):
    inputs = "vectors.npy" if VECTORS[0] in RUNS.get(name, []) else "audio"
    for option, stored, numbers in [
        ("--probabilities", name, ["probability_bus", "probability_cafe", "probability_park"]),
        ("--unknown", f"{name}-unknown", ["distance"]),
    ]:
        outcome = cli("predict", f"runs/{name}", inputs, option)
        assert outcome.status == 0, outcome.err
        for found, expected in zip(read_rows(outcome.out), read_rows(Path(f"expected/{stored}.csv")), strict=True):
            assert found["label"] == expected["label"]
            assert [float(found[key]) for key in numbers] == pytest.approx(
                [float(expected[key]) for key in numbers], abs=2e-3
            )


@pytest.mark.parametrize("name", ["nap", "best", "kernel", "folds"])
def test_a_run_gets_its_full_report(name):
    outcome = cli("report", f"runs/{name}")
    assert outcome.status == 0, outcome.err
    accuracy = json.loads(Path(f"runs/{name}/metrics.json").read_text())["accuracy"]
    page = Path(f"runs/{name}/report.html").read_text("utf-8")
    assert "t-SNE" in page and f"{100 * accuracy:.1f}%" in page


def test_a_sweep_gets_its_report():
    assert "2 of 2 jobs finished" in cli("report", "sweep").out


def test_the_cache_is_used():
    assert train(None, *AUDIO, *SMALL, "views=stems", "cache_dir=cache").metrics["extracted"] == 0
