"""The command that runs a study."""

import argparse
from pathlib import Path

from sceneviews.cli.parsing import Commands
from sceneviews.core.errors import SceneviewsError

STUDIES = {
    "duration": "accuracy against clip duration",
    "ablation": "MvLDAN against NAP alone and a multi-input network",
    "leave-one-city-out": "test on each city in turn, unseen",
    "open-set": "distances for classes held out of training",
    "recorders": "accuracy under other microphones, sample rates and levels",
    "separation": "SI-SNR improvement on mixtures with known stems",
}
_SWEPT_STUDIES = {
    "duration": ["audio.seconds=2,5,10"],
    "ablation": ["model=mvldan,multi_input,none"],
}


def add_commands(commands: Commands) -> None:
    study = commands.add(
        "study",
        _study,
        "run a study of a system",
        "duration dataset=manifest dataset.path=clips.csv",
        "open-set --hold-out park,street",
        "recorders dataset=folders dataset.root=my_recordings --microphones impulse_responses",
    )
    study.add_argument(
        "name", choices=STUDIES, metavar="NAME", help="; ".join(f"{name}: {text}" for name, text in STUDIES.items())
    )
    study.add_argument(
        "--hold-out", metavar="CLASSES", help="for open-set, comma-separated; by default a seeded fifth of them"
    )
    study.add_argument(
        "--microphones",
        type=Path,
        metavar="DIR",
        help="for recorders, impulse responses to test through",
    )
    study.add_argument("settings", nargs="*", metavar="KEY=VALUE", help="as for train")


def _study(options: argparse.Namespace) -> None:
    from sceneviews.cli import jobs, settings

    typed: list[str] = options.settings
    if options.hold_out and options.name != "open-set":
        raise SceneviewsError("--hold-out is for the open-set study")
    if options.microphones and options.name != "recorders":
        raise SceneviewsError("--microphones is for the recorders study")
    if options.name in _SWEPT_STUDIES:
        keys = {text.partition("=")[0] for text in typed}
        swept = [text for text in _SWEPT_STUDIES[options.name] if text.partition("=")[0] not in keys]
        jobs.train(["-m", *swept, *typed], show_test=True)
    elif options.name == "leave-one-city-out":
        jobs.train(["splits.leave_out=city", *typed])
    elif options.name == "recorders":
        from sceneviews.experiments.recorder_study import recorder_study

        print(recorder_study(settings.compose(typed), options.microphones))
    else:
        from sceneviews.experiments import studies

        config = settings.compose(typed)
        held_out = [name.strip() for name in options.hold_out.split(",")] if options.hold_out else None
        print(studies.open_set(config, held_out) if options.name == "open-set" else studies.separation(config))
