"""Which cases run, at what sizes, and against which peers."""

import shutil
from collections.abc import Callable, Iterator

from benchmarks import accuracy, embedders, fits, gpu, inference, lightning, reports, sound
from benchmarks.measure import Result, call, command, python, reference

Rows = Iterator[str]
MANIFEST = ["dataset=manifest", "dataset.path=clips.csv", "overwrite=true"]
_EMBED_ONE_CLIP = """
import sys, sceneviews, soundfile
samples, rate = soundfile.read("audio/0.wav")
sceneviews.SoundNet(sys.argv[1])(samples[:, 0], rate)
"""


def _features(name: str) -> list[str]:
    source = {
        "openl3": [f"features.weights={reference('reference/openl3/openl3_audio_seeded-v0_4_0.h5.gz')}"],
        "soundnet": [f"features.weights={reference('reference/soundnet/sound8_conv1-5.npz')}"],
        "hub": ["features.name=openai/whisper-tiny"],
    }
    return [f"features={name}", *source.get(name, [])]


def _extract(count: int, *settings: str) -> Result:
    shutil.rmtree("cache", ignore_errors=True)
    call("inputs.dcase_shaped", count)
    return command("extract", *MANIFEST, *settings).each(count)


def separate() -> Rows:
    peers = {tolerance: call("sound.pyrpca", 2, tolerance).each(2) for tolerance in (1e-7, 1e-4)}
    for tolerance, peer in peers.items():
        yield peer.row(f"pyrpca at tolerance {tolerance:g}, a clip")
    for count in (4, 40):
        call("inputs.dcase_shaped", count)
        found = call("sound.separate", count, 4 * (count == 4)), command("separate", "audio", "--out", f"stems{count}")
        for way, ours in zip(("Python", "command line"), found, strict=True):
            ratio = f"{peers[1e-7].seconds / ours.seconds * count:.1f}x"
            yield ours.each(count).row(f"{way}, each of {count} clips", peers[1e-4], against_its_default=ratio)


def embed() -> Rows:
    for name, count in (("clap", 200), ("openl3", 20), ("soundnet", 200), ("logmel", 200), ("hub", 200)):
        yield _extract(count, *_features(name), "views=none").row(f"{name}, command line, each of {count} clips")


def extract() -> Rows:
    rpca, network = call("sound.pyrpca", 2, 1e-7).each(2), embedders.plain("openl3", 2)
    route = Result(rpca.seconds + 3 * network.seconds, max(rpca.megabytes, network.megabytes))
    yield route.row("pyrpca and three float32 OpenL3 passes, a clip")
    yield _extract(28, *_features("openl3"), "views=fgbg").row("the paper's settings, each of 28 clips", route)
    # 128 clips of each class are 15% of DCASE 2018, and so are 8 of each here.
    fast = _extract(112, *_features("openl3"), "experiment=fast", "views.stems_per_class=8")
    yield fast.row("experiment=fast, each of 112 clips", route)


def models() -> Rows:
    for kind, count, libraries in (
        ("MCCA", 10, ["mvlearn", "cca-zoo"]),
        ("KMCCA", 6, ["mvlearn", "cca-zoo"]),
        ("DeepMCCA", 6, ["cca-zoo"]),
        ("MvLDAN", 6, []),
    ):
        peers = [
            call("fits.model", name, kind, count, peers="old" if name == "mvlearn" else "new") for name in libraries
        ]
        yield from (peer.row(f"{kind}, {name}") for name, peer in zip(libraries, peers, strict=True))
        yield call("fits.model", "sceneviews", kind, count).row(f"{kind}, {count} views of 1,320 rows", *peers)
        yield call("fits.model", "sceneviews", kind, count, 10).row(f"{kind}, 13,200 rows")


def classifiers() -> Rows:
    for kind in ("SVM", "KNN", "NaiveBayes", "MLP"):
        for train, test in ((918, 418), (9_185, 4_185)):
            # At the larger size scikit-learn's SVM takes minutes.
            peers = (
                [] if (kind, train) == ("SVM", 9_185) else [call("fits.classifier", "scikit-learn", kind, train, test)]
            )
            yield from (peer.row(f"{kind}, scikit-learn, {train:,} rows") for peer in peers)
            yield call("fits.classifier", "sceneviews", kind, train, test).row(
                f"{kind}, {train:,} rows of 6,144", *peers
            )


def train() -> Rows:
    for sizes in ((918, 418), (9_185, 4_185)):
        call("inputs.warm_cache", *sizes)
        for views, model in (("fgbg", "mvldan"), ("city", "dmcca")):
            case = f"views={views} model={model}, {sum(sizes):,} cached clips"
            run = command(
                "train", *MANIFEST, *_features("openl3"), f"views={views}", f"model={model}", "output_dir=run"
            )
            yield run.row(f"train {case}")
            yield command("report", "run").row(f"report {case}")
        yield call("fits.default_report").row("the page that every run writes")


def sweep() -> Rows:
    esc10 = [
        "dataset=manifest",
        "overwrite=true",
        f"dataset.path={reference('data/esc10/manifest.csv')}",
        *_features("soundnet"),
        "views=fgbg",
    ]
    yield command("extract", *esc10).row("extracting ESC-10 with SoundNet and stems")
    yield command("train", *esc10, "output_dir=run").row("one run of five folds")
    grid = "views.foreground_components=0,1,2,4,8", "views.background_components=0,1,2"
    for launcher in ("basic", "parallel"):
        swept = command("train", "-m", *esc10, *grid, f"hydra/launcher={launcher}")
        yield swept.each(15).row(
            f"each of 15 jobs, {launcher} launcher", jobs_without_extraction=swept.output.count(": 0 clips")
        )


def predict() -> Rows:
    def least(measure: Callable[..., Result], *arguments: object) -> Result:
        return min((measure(*arguments) for _ in range(5)), key=lambda result: result.seconds)

    yield least(command, "--help").row("sceneviews --help")
    call("inputs.dcase_shaped", 20)
    command("train", *MANIFEST, *_features("soundnet"), "output_dir=run")
    yield least(python, "-c", _EMBED_ONE_CLIP, reference("reference/soundnet/sound8_conv1-5.npz")).row(
        "importing torch and embedding one clip"
    )
    yield least(command, "predict", "run", "audio/0.wav").row("predict, one clip")
    for count in (20, 200):
        call("inputs.dcase_shaped", count)
        yield command("predict", "run", "audio").row(f"predict, command line, {count} clips")
        yield call("fits.predict", "audio").row(f"predict, Python, {count} clips")
    for minutes in (6, 60):
        call("inputs.long_recording", minutes)
        yield command("predict", "run", "long.wav", "--segment", 10).row(f"predict, a timeline of {minutes} minutes")
        yield command("separate", "long.wav", "--out", "stems", "--overwrite").row(f"separate, {minutes} minutes")
    for rows in (25_000, 250_000):
        call("inputs.long_manifest", rows)
        yield call("fits.read_manifest").row(f"reading a manifest of {rows:,} rows")


def default() -> Rows:
    """The default recipe from nothing: on the demo, and on five folds of 800 clips."""
    yield command("train").row("the demo")
    for name in ("soundnet", "clap"):
        esc20 = "dataset=manifest", f"dataset.path={reference('data/esc20/manifest.csv')}"
        yield command("train", *esc20, *_features(name)).row(f"esc20 with {name}")


def stretches() -> Rows:
    call("inputs.stretches_and_clips", 20, 100)
    runs = {}
    for name in ("apart", "stretches"):
        shutil.rmtree("cache", ignore_errors=True)
        runs[name] = command("train", "dataset=manifest", f"dataset.path={name}.csv", *_features("logmel"))
    yield runs["apart"].row("train on 2,000 files of 5 s")
    ratio = f"{runs['stretches'].seconds / runs['apart'].seconds:.2f}x"
    yield runs["stretches"].row("train on the same sound as stretches of twenty files", time_against_the_first=ratio)


ALL: dict[str, Callable[[], Rows]] = {
    "separate": separate,
    "scenes": sound.scenes,
    "embedders": embedders.embedders,
    "embed": embed,
    "extract": extract,
    "models": models,
    "lightning": lightning.suite,
    "classifiers": classifiers,
    "classes": fits.classes,
    "default": default,
    "stretches": stretches,
    "train": train,
    "sweep": sweep,
    "predict": predict,
    "timelines": inference.timelines,
    "choice_of_smoothing": inference.choice_of_smoothing,
    "deployment": inference.deployment,
    "openl3_export": inference.openl3_export,
    "reports": reports.suite,
    "accuracy": accuracy.suite,
    "gpu": gpu.suite,
}
