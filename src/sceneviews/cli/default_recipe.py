"""What a command gets when its settings leave the choice of a system open."""

import re

_DEFAULT_RECIPE = "experiment=best"
_NAMES_A_SYSTEM = re.compile(r"(experiment|views|model|fusion|separation|trainer|callbacks)\b.*")
_SUITS_THE_DEFAULT = re.compile(r"views\.(recorders|impulse_responses|class_names|seed)|trainer\.(devices|num_nodes)")
_SVM_SETTING = re.compile(r"classifier\.(C|relative_c|kernel|gamma|_target_)")
_CLAP_SETTING = re.compile(r"features\.(precision=.*|_target_=.*|weights=(?!.*\.h5(\.gz)?['\"]?$).*)")


def with_defaults(overrides: list[str]) -> list[str]:
    """Add the choices that the typed settings imply.

    A setting of the papers' views or models implies those, which `conf/config.yaml` holds. In the same way a setting of
    the SVM implies the SVM, and one of OpenL3 implies OpenL3.
    """
    typed = [text.lstrip("+~") for text in overrides]
    keys = [text.partition("=")[0] for text in typed]
    implied = []
    if not any(_NAMES_A_SYSTEM.fullmatch(key) and not _SUITS_THE_DEFAULT.fullmatch(key) for key in keys):
        implied.append(_DEFAULT_RECIPE)
        if "classifier" not in keys and any(_SVM_SETTING.fullmatch(key) for key in keys):
            implied.append("classifier=svm")
    own_recordings = {"dataset=folders", "dataset=manifest"} & set(typed)
    tunes_openl3 = any(text.startswith("features.") and not _CLAP_SETTING.fullmatch(text) for text in typed)
    if own_recordings and tunes_openl3 and "features" not in keys and "experiment" not in keys:
        implied.append("features=openl3")
    return [*implied, *overrides]
