"""The commands that look at finished runs and at data sets: report, evaluate, compare, review and embed."""

import argparse
from pathlib import Path
from typing import Any

from sceneviews.cli.model_commands import add_model_arguments, load_model
from sceneviews.cli.outputs import check_free, check_new_folder
from sceneviews.cli.parsing import Commands, add_device, add_overwrite, add_trust
from sceneviews.core.errors import SceneviewsError

_DATA_HELP = "a manifest, annotations, or a folder with a folder for each class"
_MOST_REVIEWED_CLIPS = 500
"""Browsers stop making players somewhere beyond this."""


def add_commands(commands: Commands) -> None:
    report = commands.add("report", _report, "add the papers' analyses to a run's report, or rebuild a sweep's", "run")
    report.add_argument("folder", type=Path, metavar="DIR")
    report.add_argument(
        "--audio", action="store_true", help="put up to ten seconds of one training clip, and its stems, into the page"
    )
    add_trust(report)

    evaluate = commands.add(
        "evaluate",
        _evaluate,
        "score a saved model on labelled clips",
        "run new_site.csv --out scores",
        "run new_recordings",
        "run table.xlsx dataset.columns.label=species",
    )
    add_model_arguments(evaluate)
    evaluate.add_argument("data", type=Path, metavar="DATA", help=_DATA_HELP)
    evaluate.add_argument("settings", nargs="*", metavar="dataset.KEY=VALUE", help="how to read DATA")
    evaluate.add_argument("--out", type=Path, metavar="DIR", help="a new folder; by default, one under outputs/")
    evaluate.add_argument("--segment", type=float, metavar="SECONDS", help="cut the data into clips of this length")
    evaluate.add_argument("--skip-bad", action="store_true", help="go on without the clips that cannot be read")

    compare = commands.add(
        "compare", _compare, "put runs side by side", "run1 run2", "sweep/*/ --format latex > table.tex"
    )
    compare.add_argument("folders", type=Path, nargs="+", metavar="RUN_DIR", help="two or more runs or evaluations")
    compare.add_argument("--format", choices=("text", "markdown", "latex"), default="text")

    review = commands.add("review", _review, "rank a run's clips by how likely their labels are to be wrong", "run")
    review.add_argument("folder", type=Path, metavar="RUN_DIR")
    review.add_argument("--out", type=Path, metavar="DIR", help="for review.html and review.csv; by default, RUN_DIR")
    review.add_argument("--top", type=int, default=100, metavar="N", help="how many clips the page holds (100)")
    add_trust(review)
    add_device(review)
    add_overwrite(review)

    embed = commands.add(
        "embed",
        _embed,
        "write a data set's embeddings with its labels, groups and splits",
        "clips.csv --out vectors.npz",
        "my_recordings --out vectors.npz features=logmel",
    )
    embed.add_argument("data", type=Path, metavar="DATA", help=_DATA_HELP)
    embed.add_argument("settings", nargs="*", metavar="KEY=VALUE", help="settings, as for train")
    embed.add_argument("--out", type=Path, required=True, metavar="FILE.npz")
    add_overwrite(embed)


def _report(options: argparse.Namespace) -> None:
    from sceneviews.experiments import run_folder, sweep

    if sweep.is_sweep(options.folder):
        print(sweep.summarise(options.folder)[0])
    elif run_folder.is_finished(options.folder):
        from sceneviews.experiments.full_report import full_report

        print(f"Report: {full_report(options.folder, options.audio, options.trust)}")
    else:
        raise SceneviewsError(f"{options.folder} holds neither a finished run nor a sweep")


def _compare(options: argparse.Namespace) -> None:
    from sceneviews.experiments.comparing import compare
    from sceneviews.reporting.markup import document

    if len(options.folders) < 2:
        raise SceneviewsError("give at least two runs to compare")
    print(document(compare(options.folders), options.format))


def _evaluate(options: argparse.Namespace) -> None:
    from sceneviews.experiments import run_folder
    from sceneviews.experiments.evaluating import evaluate
    from sceneviews.reporting.run_page import terminal_summary

    if others := sorted(key for key in _keys(options.settings) if not key.startswith("dataset.")):
        raise SceneviewsError(f"{others[0]} is not of the form dataset.KEY=VALUE; the saved model fixes all the rest")
    cutting = [] if options.segment is None else [f"dataset.segment={options.segment}"]
    dataset = _compose_for(options.data, [*options.settings, *cutting])["dataset"]
    if options.out:
        check_new_folder(options.out)
    evaluation = evaluate(load_model(options), options.run, dataset, options.skip_bad)
    name = run_folder.slug(f"{options.run.resolve().name}-on-{options.data.resolve().stem}")
    config = {"saved_model": str(options.run.absolute()), "dataset": dataset}
    with (
        run_folder.claim(options.out, name, overwrite=False) as folder,
        run_folder.new_results(folder, config) as draft,
    ):
        evaluation.write(draft, config)
    print(terminal_summary(evaluation.metrics), f"Report: {folder / run_folder.REPORT}", sep="\n")


def _review(options: argparse.Namespace) -> None:
    from sceneviews.experiments import reviewing
    from sceneviews.experiments.results import read_results
    from sceneviews.experiments.stored_settings import trusted_config

    if not 1 <= options.top <= _MOST_REVIEWED_CLIPS:
        raise SceneviewsError(f"--top must be from 1 to {_MOST_REVIEWED_CLIPS}; review.csv always ranks every clip")
    if read_results(options.folder).metrics.is_evaluation:
        raise SceneviewsError(f"{options.folder} holds an evaluation; give the folder of a run")
    config = trusted_config(options.folder, options.trust) | {"device": options.device}
    page, table = ((options.out or options.folder) / name for name in ("review.html", "review.csv"))
    check_free([page, table], options.overwrite, inputs=filter(None, [config["dataset"].get("path")]))
    review = reviewing.review(reviewing.check_data(config))
    review.page(options.top).write(page)
    review.write_csv(table)
    print(review.terminal_summary(), f"Listen: {page}", f"The whole ranking: {table}", sep="\n")


def _embed(options: argparse.Namespace) -> None:
    from sceneviews.experiments import embedding, preparation

    if options.out.suffix.lower() != ".npz":
        raise SceneviewsError(f"--out must end in .npz, by which dataset=embeddings knows the file, not {options.out}")
    # No stems are separated unless the user asks for views that are made from them.
    defaults = [] if _keys(options.settings) & {"views", "experiment"} else ["views=none"]
    config = _compose_for(options.data, [*defaults, *options.settings])
    plan = embedding.check_data(config)
    weights = [part["weights"] for part in config.values() if isinstance(part, dict) and part.get("weights")]
    check_free([options.out], options.overwrite, inputs=[options.data, *weights])
    plan = preparation.extract(plan, training=False)
    arrays = embedding.embed(plan)
    embedding.write_arrays(options.out, arrays)
    for name, cause in plan.skipped.items():
        print(f"Skipped {name}: {cause}")
    clips, width = arrays[embedding.VECTORS].shape
    print(f"Wrote {clips:,} embeddings of {width:,} numbers to {options.out}. Its arrays: {', '.join(arrays)}.")


def _compose_for(data: Path, settings: list[str]) -> dict[str, Any]:
    """The settings that `train` would have for DATA, whose kind is told from the path."""
    from sceneviews.cli.settings import compose
    from sceneviews.data.kinds import kind_of

    if _keys(settings) & {"dataset", "dataset.path"}:
        raise SceneviewsError("DATA names the data set, so leave out dataset= and dataset.path=")
    data = data.expanduser().absolute()
    config = compose([f"dataset={kind_of(data)}", *settings])
    key = "root" if data.is_dir() else "path"
    config["dataset"][key] = config["dataset"][key] or str(data)
    return config


def _keys(settings: list[str]) -> set[str]:
    return {text.lstrip("+").partition("=")[0] for text in settings}
