"""The help of the commands that take settings. It is made without importing Hydra, so that it is instant."""

import textwrap
from importlib.resources import files
from pathlib import Path

GROUPS = {
    "dataset": "the labelled clips",
    "features": "the embedder, which turns each clip into a vector",
    "separation": "how a clip is split into foreground and background, for views that need it",
    "scaling": "how the vectors are brought to one scale",
    "views": "the ways in which each clip is seen",
    "model": "the multi-view model, which projects the views",
    "classifier": "what names the class",
    "fusion": "how the views are combined for the classifier",
    "experiment": "a ready set of all these choices, such as a paper's system",
    "logger": "where curves and scores are logged",
    "hydra/launcher": "where the jobs of a sweep run",
    "hydra/sweeper": "how a sweep picks its settings, if not by trying all of them",
}
"""The folders of `conf/` that offer a choice, in the order in which a run uses them."""

_HELP = """usage: sceneviews {command} [KEY=VALUE ...] [OPTIONS]   (or python {command}.py)

{purpose}

These keys choose the parts. A dotted key, such as model.epochs=20, changes one setting of a part.

{groups}

other settings:
  output_dir=DIR      the folder for the results; by default a new one under outputs/
  overwrite=true      replace the results in that folder
  device=cpu          or cuda, or cuda:N; by default a GPU if there is one
  trainer.KEY=VALUE   an argument of Lightning's Trainer, for a deep model

options:
  --cfg job           print every setting instead of running
  -m, --multirun      sweep: make one run for each of the values that commas separate
  --config-dir DIR    also look for choices in DIR, such as DIR/model/mine.yaml for model=mine
  --config-name NAME  start from NAME.yaml in that folder
  --info              print where Hydra looks for configs, and what it made of them

examples:
{examples}"""
_PURPOSES = {
    "train": "Train a classifier, score it on test clips, and save it. With no settings, this runs a synthetic demo.",
    "extract": "Turn the clips into vectors and cache them, so that train with the same settings starts at once.",
}
_EXAMPLES = {
    "train": """\
  sceneviews train dataset=folders dataset.root=my_recordings output_dir=run
  sceneviews train dataset=manifest dataset.path=clips.csv features=logmel
  sceneviews train dataset=dcase2018 dataset.download=true views=city model=dmcca
  sceneviews train model._target_=my_module.MyModel
  sceneviews train -m views=fgbg views.foreground_components=0,1,2,4,8 seed=0,1,2
  sceneviews train -m hydra/sweeper=search model=mvldan "model.dropout=interval(0,0.5)"
""",
    "extract": """\
  sceneviews extract dataset=folders dataset.root=my_recordings
  sceneviews extract dataset=dcase2018 dataset.download=true views=fgbg trainer.devices=4
""",
}
_INDENT = " " * 18


def settings_help(command: str) -> str:
    """`command` is `train` or `extract`."""
    configs = Path(str(files("sceneviews.conf")))
    lines = []
    for group, meaning in GROUPS.items():
        paths = (configs / group).rglob("[!_]*.yaml")
        choices = sorted(path.relative_to(configs / group).with_suffix("").as_posix() for path in paths)
        lines.append(f"  {group}".ljust(len(_INDENT)) + f"{meaning}:")
        lines += textwrap.wrap(", ".join(choices), 100, initial_indent=_INDENT, subsequent_indent=_INDENT)
    groups = "\n".join(lines)
    return _HELP.format(command=command, purpose=_PURPOSES[command], groups=groups, examples=_EXAMPLES[command])
