"""The manual's commands and examples, as they are written."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support import PITCHES, PROJECT, cli, read_rows, scene, write_audio, write_dcase_lists

from sceneviews.cli import settings
from sceneviews.data.dcase import FOLDERS
from sceneviews.experiments.recipe import Recipe

PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def test_the_readme_commands(openl3_weights):
    lists = {"train": [], "evaluate": []}
    dcase = Path("data", FOLDERS[2018][0])
    for label in ("bus", "park"):
        for number, city in enumerate(["lyon", "oslo"] * 4):
            write_audio(f"recordings/{label}/{number}.wav", samples := scene(PITCHES[label], number))
            write_audio(dcase / (name := f"audio/{label}-{city}-{label}{number}-0-a.wav"), samples)
            lists["train" if number < 6 else "evaluate"].append([name, label])
        write_audio(f"new_recordings/{label}.wav", scene(PITCHES[label], 99))
    write_dcase_lists(dcase, lists)

    for program, *words in commands(PROJECT / "README.md"):
        if program == "make":  # These install, or run these tests, so only their recipes are looked up.
            subprocess.run(["make", "--dry-run", *words], cwd=PROJECT, check=True, capture_output=True)
        elif program == "python":
            offline = f"features.weights={openl3_weights}" if "dataset=dcase2018" in words else "features=logmel"
            subprocess.run([sys.executable, PROJECT / words[0], *words[1:], offline], check=True)
        elif program != ".":
            assert program == "sceneviews" and cli(*words).status == 0
    assert [row["label"] for row in read_rows(Path("labels.csv"))] == ["bus", "park"]
    assert "t-SNE" in Path("run/report.html").read_text("utf-8")
    assert len(list(Path("outputs").glob("dcase-2018-*/metrics.json"))) == 1


def test_the_python_examples(run):
    Path("run").symlink_to(run)
    names = {}
    exec("".join(blocks(PROJECT / "docs/python.md", "python")), names)
    assert names["found"].end == 3 and names["second_view"].shape == (300, 2)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_settings_and_links_exist(page, monkeypatch):
    monkeypatch.syspath_prepend(PROJECT)  # For the examples' own classes.
    for words in commands(page):
        if words[:2] in (["python", "train.py"], ["python", "extract.py"]):
            typed = [word for word in words if "=" in word and not word.startswith("hydra") and "(" not in word]
            Recipe.of(settings.compose([word if "[" in word else word.split(",")[0] for word in typed]))
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
