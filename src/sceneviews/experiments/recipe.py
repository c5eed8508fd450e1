"""A run's settings as checked parts. A list where a tunable setting is expected gives candidates to choose among."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from sceneviews.audio.recorders import Recorders
from sceneviews.classifiers.base import Classifier
from sceneviews.core.cache import default_folder
from sceneviews.core.component import Component, Seed, build, candidates, create
from sceneviews.core.errors import SceneviewsError
from sceneviews.core.hardware import resolve_device
from sceneviews.core.records import column_name
from sceneviews.data.base import Reader
from sceneviews.data.splits import Splits
from sceneviews.embedders.base import Embedder
from sceneviews.extraction.extractor import Extractor
from sceneviews.models.base import MultiViewModel, NoModel
from sceneviews.pipeline.fusion import Fusion
from sceneviews.pipeline.scaling import Scaling
from sceneviews.separation.stems import Separator
from sceneviews.views.base import DataOffer, SingleView, ViewScheme

Config = dict[str, Any]
FEATURE_SLOTS = ("features", "features2", "features3")
TUNED = ("views", "model", "classifier", "fusion")
_SECTIONS = "dataset features separation audio splits scaling views model classifier fusion trainer logger".split()
_SWITCHES = (
    "seed",
    "device",
    "adapt",
    "overwrite",
    "cache_dir",
    "output_dir",
    "as_in_paper_2",
    "fall_back",
    "usual_mix",
)


class _Switches(Component):
    seed: Seed
    device: str
    adapt: str | None
    skip_bad: bool
    overwrite: bool
    as_in_paper_2: bool
    cache_dir: str | None
    output_dir: str | None
    fall_back: bool = False
    usual_mix: bool = False


@dataclass(frozen=True)
class Recipe:
    reader: Reader
    splits: Splits
    extractor: Extractor
    scaling: Scaling
    schemes: list[ViewScheme]
    models: list[MultiViewModel]
    classifiers: list[Classifier]
    fusions: list[Fusion]
    adapt: str | None
    skip_bad: bool
    cache_dir: Path
    baseline_classifiers: list[Classifier]
    fall_back: bool
    usual_mix: bool

    @classmethod
    def of(cls, config: Config) -> Self:
        if unknown := config.keys() - {"callbacks", "baseline", *_SECTIONS, *FEATURE_SLOTS, *_SWITCHES}:
            raise SceneviewsError(f"{min(unknown)} is not a setting")
        for section in _SECTIONS:
            if not isinstance(config.get(section), dict):
                raise SceneviewsError(f"{section} is a group of settings; change one, as in {section}.KEY=VALUE")
        audio = dict(config["audio"])
        top = {key: config[key] for key in _SWITCHES if key in config}
        switches = create(_Switches, top | {"skip_bad": audio.pop("skip_bad")})
        resolve_device(switches.device)
        if switches.usual_mix and not switches.adapt:
            raise SceneviewsError("usual_mix=true is a setting of adapting; add one such as adapt=city")
        cache_dir = Path(switches.cache_dir or default_folder())
        shared: dict[str, Any] = {"seed": switches.seed, "device": switches.device, "cache_dir": cache_dir}

        embedders: dict[str, Embedder] = {}
        for slot in filter(config.get, FEATURE_SLOTS):
            embedder = build(config[slot], slot, Embedder, **shared)
            name = type(embedder).__name__.lower()
            embedders[name + slot[-1] if name in embedders else name] = embedder
        separator = build(config["separation"], "separation", Separator)
        schemes = candidates(config["views"], "views", ViewScheme, **shared)
        models = candidates(config["model"], "model", MultiViewModel, **shared)
        classifiers = candidates(config["classifier"], "classifier", Classifier, **shared)
        fusions = candidates(config["fusion"], "fusion", Fusion, **shared)
        baseline = config.get("baseline")
        return cls(
            build(config["dataset"], "dataset", Reader, **shared),
            create(Splits, config["splits"], "splits"),
            create(
                Extractor, {"embedders": embedders, "separator": separator, "device": switches.device, **audio}, "audio"
            ),
            build(config["scaling"], "scaling", Scaling),
            schemes,
            models,
            classifiers,
            fusions,
            adapt=switches.adapt and column_name(switches.adapt),
            skip_bad=switches.skip_bad,
            cache_dir=cache_dir,
            baseline_classifiers=candidates(baseline, "baseline", Classifier, **shared) if baseline else classifiers,
            fall_back=switches.fall_back,
            usual_mix=switches.usual_mix,
        )

    def suited_to(self, offer: DataOffer, max_rate: int | None) -> Self:
        """Decide what depends on the data: the `auto` parts, and the bandwidth of the training audio."""
        schemes = [scheme.suited_to(offer) for scheme in self.schemes]
        extractor = self.extractor.clone(max_rate=max_rate, recorders=Recorders(**schemes[0].recorder_settings()))
        views = 1 if schemes[0].problems(offer) else len(schemes[0].names(offer))
        models = [model.suited_to(views) for model in self.models]
        fusions = [fusion.suited_to(models[0].projects) for fusion in self.fusions]
        return replace(self, schemes=schemes, models=models, fusions=fusions, extractor=extractor)

    @property
    def is_plain(self) -> bool:
        """Whether it is its own baseline."""
        scheme, model = self.schemes[0], self.models[0]
        same_classifier = self.classifiers is self.baseline_classifiers
        return type(scheme) is SingleView and not model.projects and same_classifier

    def baseline(self) -> Self:
        """A plain classifier on the original features, tuned and adapted in the same way."""
        return replace(
            self,
            schemes=[SingleView()],
            models=[NoModel(device="cpu")],
            classifiers=self.baseline_classifiers,
            fusions=[Fusion()],
            fall_back=False,
        )

    def problems(self, offer: DataOffer, classes: int) -> list[str]:
        """Why these parts cannot work together, or on this data."""
        scheme = self.schemes[0]
        if found := scheme.problems(offer):
            return found
        names, model = scheme.names(offer), self.models[0]
        projects = model.projects
        if len(names) < model.min_views:
            found.append(
                f"{type(model).__name__} correlates views, and there is one; choose other views or model=mvldan"
            )
        if scheme.repeats and not projects:
            found.append(
                "these views are copies of one vector until a model projects them; choose a model, or other views"
            )
        if self.adapt and self.adapt not in offer.groups:
            found.append(f"adapt={self.adapt}, but the data set has no such column")
        found += [problem for model in self.models for problem in model.problems(classes)]
        found += [
            problem for fusion in self.fusions for problem in fusion.problems(names, projects or scheme.same_space)
        ]
        return list(dict.fromkeys(found))

    def notes(self) -> list[str]:
        notes = []
        if self.schemes[0].alike and self.models[0].min_views > 1:
            notes.append(
                "NAP's views are nearly the same vector, so unsupervised CCA on them learns little. "
                "What it gains comes from re-pairing rows within classes (model.repair); "
                "model=mvldan suits them better."
            )
        if self.adapt:
            notes.append(f"Adapted: each {self.adapt} is adapted to by its own unlabelled clips, for the baseline too.")
        return notes
