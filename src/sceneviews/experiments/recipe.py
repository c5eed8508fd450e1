"""A run's settings as checked parts. A list where a tunable setting is expected gives candidates to choose among."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from sceneviews.classifiers.base import Classifier
from sceneviews.core.cache import default_folder
from sceneviews.core.component import TARGET, Component, Seed, build, candidates, create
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
from sceneviews.views.base import Material, SingleView, ViewScheme

Config = dict[str, Any]
FEATURE_SLOTS = ("features", "features2", "features3")
TUNED = ("views", "model", "classifier", "fusion")
_SECTIONS = "dataset features separation audio splits scaling views model classifier fusion trainer logger".split()
_SWITCHES = ("seed", "device", "adapt", "overwrite", "cache_dir", "output_dir", "as_in_paper_2")


class _Switches(Component):
    seed: Seed
    device: str
    adapt: str | None
    skip_bad: bool
    overwrite: bool
    as_in_paper_2: bool
    cache_dir: str | None
    output_dir: str | None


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

    @classmethod
    def of(cls, config: Config) -> Self:
        if unknown := config.keys() - {"callbacks", *_SECTIONS, *FEATURE_SLOTS, *_SWITCHES}:
            raise SceneviewsError(f"{min(unknown)} is not a setting")
        for section in _SECTIONS:
            if not isinstance(config.get(section), dict):
                raise SceneviewsError(f"{section} is a group of settings; change one, as in {section}.KEY=VALUE")
        audio = dict(config["audio"])
        top = {key: config.get(key) for key in _SWITCHES}
        switches = create(_Switches, top | {"skip_bad": audio.pop("skip_bad")})
        resolve_device(switches.device)
        cache_dir = Path(switches.cache_dir or default_folder())
        shared = {"seed": switches.seed, "device": switches.device, "cache_dir": cache_dir}

        embedders: dict[str, Embedder] = {}
        for slot in filter(config.get, FEATURE_SLOTS):
            name = config[slot][TARGET].rpartition(".")[2].lower()
            embedders[name + slot[-1] if name in embedders else name] = build(config[slot], slot, **shared)
        separator = build(config["separation"], "separation")
        schemes, models, classifiers, fusions = (candidates(config[group], group, **shared) for group in TUNED)
        return cls(
            build(config["dataset"], "dataset", **shared),
            create(Splits, config["splits"], "splits"),
            create(
                Extractor, {"embedders": embedders, "separator": separator, "device": switches.device, **audio}, "audio"
            ),
            build(config["scaling"], "scaling"),
            schemes,
            models,
            classifiers,
            fusions,
            adapt=switches.adapt and column_name(switches.adapt),
            skip_bad=switches.skip_bad,
            cache_dir=cache_dir,
        )

    def baseline(self) -> Self:
        """The same classifier, tuned and adapted in the same way, on the original features."""
        return replace(self, schemes=[SingleView()], models=[NoModel(device="cpu")], fusions=[Fusion()])

    def problems(self, material: Material, classes: int) -> list[str]:
        """Why these parts cannot work together, or on this data."""
        scheme = self.schemes[0]
        if found := scheme.problems(material):
            return found
        names, model = scheme.names(material), self.models[0]
        projects = not isinstance(model, NoModel)
        if len(names) < model.min_views:
            found.append(
                f"{type(model).__name__} correlates views, and there is one; choose other views or model=mvldan"
            )
        if scheme.repeats and not projects:
            found.append(
                "group views are copies of one vector until a model projects them; choose a model, or views=none"
            )
        if self.adapt and self.adapt not in material.groups:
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
            notes.append(
                f"Adapted: each {self.adapt} is standardised by its own unlabelled clips, for the baseline too."
            )
        return notes
