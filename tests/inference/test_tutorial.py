"""The tutorial's and the prediction page's commands and programs, as they are written."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from support import PROJECT, RATE, cli, read_rows, scene, write_audio

from sceneviews.cli.main import parser

PITCHES = {"traffic": 300, "birds": 2100, "stream": 900}


def blocks(page, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", (PROJECT / "docs" / page).read_text("utf-8"), re.DOTALL))


def run_commands(page):
    for line in blocks(page, "sh").replace("\\\n", "").splitlines():
        program, *words = shlex.split(line)
        if program == "mv":
            for name in words[:-1]:
                shutil.move(name, words[-1])
        elif words[0] == "zero-shot":  # It would download CLAP. test_class_names.py runs it with a stand-in.
            assert parser().parse_args(words).names
        else:
            outcome = cli(*words)
            assert program == "sceneviews" and outcome.status == 0, outcome.err


def record(path, seed, clips_of_each=2):
    """Each scene in turn, with a label track beside the recording."""
    pitches, seconds = np.repeat(list(PITCHES.values()), clips_of_each), 5 * clips_of_each
    write_audio(path, np.concatenate([scene(pitch, [seed, number], 5) for number, pitch in enumerate(pitches)]))
    lines = [f"{seconds * n:.6f}\t{seconds * (n + 1):.6f}\t{label}\n" for n, label in enumerate(PITCHES)]
    Path(path).with_suffix(".txt").write_text("".join(lines))


def test_the_tutorial():
    for day in range(1, 7):
        record(f"recordings/day{day}.wav", day)
    record("other_site/day1.wav", 10)
    record("new/night.wav", 11, clips_of_each=6)
    Path("new/night.txt").unlink()

    run_commands("tutorial.md")

    stretches = [line.split("\t") for line in Path("recordings/night.txt").read_text().splitlines()]
    assert [label for _, _, label in stretches] == list(PITCHES)
    np.testing.assert_allclose([float(end) for _, end, _ in stretches], [30, 60, 90], atol=2.5)
    program = f"import sys; sys.modules['torch'] = None\n{blocks('tutorial.md', 'python')}"
    labels = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True, text=True).stdout.split()[
        1::2
    ]
    right = [found == true for found, true in zip(labels, np.repeat(list(PITCHES), 2), strict=True)]
    assert sum(right) >= 4 and sum(right) + labels.count("unknown") == 6


def test_the_page_on_predicting(run):
    Path("run").symlink_to(run)
    for name in ("new_recordings/a.wav", "new_recordings/b.wav", "sites/north/a.wav"):
        write_audio(name, scene(300, 0))
    for seed in range(21):
        write_audio(f"lisbon_clips/{seed}.wav", scene(list(PITCHES.values())[seed % 3], seed))
    write_audio("night.flac", scene(900, 0, 25), RATE)
    run_commands("predicting.md")
    exec(blocks("predicting.md", "python"), {})
    assert [row["label"] for row in read_rows(Path("labels.csv"))] == ["bus", "bus"]
    assert Path("night_labels.txt").read_text().startswith("0.000000\t")
