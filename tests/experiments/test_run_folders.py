"""No run loses work: not its predecessor's, and not the user's."""

import errno
import json
import shutil
import zipfile
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest
from support import PROJECT, cli, make_embeddings, quick_settings, train, train_refusal

from sceneviews import SceneviewsError
from sceneviews.cli.settings import compose
from sceneviews.core import replacing
from sceneviews.experiments import results, run_folder, run_key
from sceneviews.experiments import run as runs

MINE = ("model/notes.txt", "folds/2/notes.txt", "folds/mine/model.json", "checkpoints/mine/best.ckpt", "notes.txt")


def contents(folder="run"):
    found = replacing.files_in(Path(folder))
    return {name: Path(folder, name).read_bytes() for name in found if not name.startswith(("logs/", ".run/lock"))}


def add_own_files(folder):
    for name in MINE:
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text("mine")


def full_disk(*arguments):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_full_disk_leaves_the_old_results_whole(monkeypatch):
    path = make_embeddings()
    train(path, "model=mcca", folder="run")
    before = contents()
    monkeypatch.setattr(results.Results, "write", full_disk)
    assert "No space left" in train_refusal(path, "model=kmcca", "output_dir=run", "overwrite=true")
    assert contents() == before


class Killed(BaseException):
    pass


def test_a_kill_at_any_step_leaves_the_old_results_or_the_new(monkeypatch):
    def write(folder, mark, *names):
        with run_folder.claim(folder, "", True) as place, run_folder.new_results(place, {"mark": mark}) as draft:
            for name in ("metrics.json", "model/model.json", *names):
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                (draft / name).write_text(json.dumps({"mark": mark}))

    def dying(function, steps, last):
        """Nothing is cleaned up after a kill, so every later step fails too."""

        def step(*arguments, **options):
            if next(steps) >= last:
                raise Killed
            return function(*arguments, **options)

        return step

    for mark, names in {"old": ["folds/1/model.json"], "new": []}.items():
        write(mark, mark, *names)
    outcomes = []
    for last in count():
        write(folder := f"run{last}", "old", "folds/1/model.json")
        steps = count()
        try:
            with monkeypatch.context() as patch:
                for owner, name in [(Path, "replace"), (Path, "rename"), (Path, "unlink"), (shutil, "rmtree")]:
                    patch.setattr(owner, name, dying(getattr(owner, name), steps, last))
                write(folder, "new")
            break
        except Killed:
            outcomes.append(mark := run_folder.read_metrics(Path(folder))["mark"])
            visible = {name: content for name, content in contents(folder).items() if not name.startswith(".run")}
            assert visible == {name: content for name, content in contents(mark).items() if name[0] != "."}
    assert outcomes.count("old") > 2 and outcomes.count("new") > 2


@pytest.mark.parametrize("earlier", ["finished", "failed", "0.1.0 with folds", "0.1.0 with a checkpoint"])
def test_a_run_deletes_all_of_an_earlier_run_and_nothing_else(earlier, monkeypatch):
    path, folder = make_embeddings("new.npz"), Path("run")
    if earlier == "finished":
        train(path, "model=mvldan", "splits.leave_out=city", folder=folder)
        assert {"folds/3/model.json", "checkpoints/last.ckpt"} <= set(contents())
    elif earlier == "failed":
        with monkeypatch.context() as patch:
            patch.setattr(results.Results, "write", full_disk)
            train_refusal(path, "model=mvldan", "output_dir=run")
        assert list(folder.rglob("*.ckpt"))
    else:
        zipfile.ZipFile(PROJECT / "tests/stored/0.1.0.zip").extractall()
        Path("runs/folds" if "folds" in earlier else "runs/nap").rename(folder)
    add_own_files(folder)
    train(path, "model=mcca", f"overwrite={earlier != 'failed'}", folder=folder)
    train(path, "model=mcca", folder="fresh")
    assert {name for name in contents() if name[0] != "."} == {*MINE, *run_folder.read_contents(Path("fresh")).files}
    assert all(contents()[name] == b"mine" for name in MINE)


@pytest.mark.parametrize(("model", "name"), [("mcca", "vectors.npz-mcca"), ("none", "vectors.npz")])
def test_a_default_folder_is_named_after_the_data_the_model_and_the_key(model, name):
    views = "none" if model == "none" else "city"
    assert cli("train", *quick_settings(make_embeddings(), f"views={views}", f"model={model}")).status == 0
    (folder,) = Path("outputs").iterdir()
    assert folder.name == f"{name}-{run_folder.read_contents(folder).key}"


def test_a_study_replaces_a_run_as_any_run_does():
    settings = quick_settings(make_embeddings(), "model=mcca")
    train(None, *settings, folder="run")
    assert cli("study", "open-set", *settings, "output_dir=run", "overwrite=true").status == 0
    visible = {name for name in contents() if name[0] != "."}
    assert visible == {"run.json", "config.yaml", "metrics.json", "report.html"}
    assert run_folder.read_contents(Path("run")).key is None


def test_a_users_file_with_a_results_name_is_not_written_over():
    with run_folder.claim("run", "", False) as folder:
        (folder / "predictions.csv").write_text("mine")
    assert "not a run's (predictions.csv)" in train_refusal(make_embeddings(), "output_dir=run", "overwrite=true")


def test_a_list_of_files_cannot_reach_outside_its_folder():
    Path("mine.txt").write_text("mine")
    Path("run/.run/committed/files").mkdir(parents=True)
    Path("run/.run/committed/obsolete.json").write_text('["../mine.txt"]')
    with pytest.raises(SceneviewsError, match="outside"):
        run_folder.read_metrics(Path("run"))
    assert Path("mine.txt").exists()


@pytest.mark.parametrize("read", [run_folder.read_config, run_folder.read_metrics, run_folder.read_clips])
def test_the_readers_open_old_folders_and_refuse_newer_or_damaged_ones(read):
    zipfile.ZipFile(PROJECT / "tests/stored/0.1.0.zip").extractall()
    folder = Path("runs/kernel")
    assert read(folder) and run_folder.read_contents(folder).format == 0
    assert run_folder.read_config(folder)["model"]["_target_"] == "sceneviews.KMCCA"
    for stored, message in [('{"format": 2}', "upgrade sceneviews"), ('{"format": 1}', "damaged"), ("{", "damaged")]:
        (folder / "run.json").write_text(stored)
        with pytest.raises(SceneviewsError, match=message):
            read(folder)
    with pytest.raises(SceneviewsError, match="not the folder of a finished run"):
        read(Path("audio"))


def test_the_run_key_follows_what_changes_results_and_nothing_else(monkeypatch):
    config = compose(quick_settings(make_embeddings(), "model=mvldan"))
    plan = runs.start(config)
    key = run_key.run_key(config, plan)

    def with_trainer(**settings):
        return config | {"trainer": config["trainer"] | settings}

    same = [with_trainer(checkpoint_seconds=1, enable_progress_bar=False), config | {"output_dir": "x", "logger": {}}]
    assert {run_key.run_key(other, plan) for other in same} == {key}
    (split,) = plan.splits
    monkeypatch.syspath_prepend(Path.cwd())
    Path("edited_base.py").write_text("class Base:\n    pass\n")
    Path("edited.py").write_text("from edited_base import Base\nclass Callback(Base):\n    pass\n")
    with_callback = config | {"callbacks": {"mine": {"_target_": "edited.Callback"}}}
    keys = [key, run_key.run_key(with_trainer(gradient_clip_val=1), plan), run_key.run_key(with_callback, plan)]
    for other in (replace(split, test=split.test[1:]), replace(split, validation=())):
        keys.append(run_key.run_key(config, replace(plan, splits=[other], final=other)))
    for name in ("edited", "edited_base"):
        Path(f"{name}.py").write_text(Path(f"{name}.py").read_text() + "# Changed\n")
        keys.append(run_key.run_key(with_callback, plan))
    monkeypatch.setattr(run_key, "__version__", "99")
    keys.append(run_key.run_key(config, plan))
    assert len(set(keys)) == len(keys)
