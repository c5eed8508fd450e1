"""Where each part lives. A config or a saved model can name only what is listed here."""

from importlib import import_module
from typing import Any

_MODULES = {
    "data.dcase": "Dcase",
    "data.demo": "Demo",
    "data.embeddings": "Embeddings",
    "data.folders": "Folders",
    "data.litis": "Litis",
    "data.manifest": "Manifest",
    "data.published": "Published",
    "separation.stems": "Separator",
    "embedders.hub": "Hub",
    "embedders.logmel": "LogMel",
    "embedders.openl3": "OpenL3",
    "embedders.soundnet": "SoundNet",
    "extraction": "Extractor",
    "scaling": "Scaling",
    "views.base": "SingleView StemViews EmbedderViews",
    "views.groups": "GroupViews CrossedViews AutomaticViews",
    "views.nuisance": "NuisanceViews",
    "models.base": "NoModel",
    "models.dmcca": "DeepMCCA",
    "models.mcca": "MCCA KMCCA",
    "models.mvldan": "MvLDAN MultiInputNetwork",
    "classifiers.fusion": "Fusion",
    "classifiers.mlp": "MLP Blend",
    "classifiers.simple": "KNN NaiveBayes Logistic",
    "classifiers.svm": "SVM",
    "pipeline": "Pipeline",
}
COMPONENTS = {name: module for module, names in _MODULES.items() for name in names.split()}
FUNCTIONS = {"rpca": "separation.rpca", "separate": "separation.stems", "load": "predictor"}


def load_name(name: str) -> Any:
    """Import a part when it is first used, so that no command pays for the libraries of another."""
    return getattr(import_module(f"sceneviews.{(COMPONENTS | FUNCTIONS)[name]}"), name)
