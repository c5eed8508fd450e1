"""The deep models' default sizes. They keep the cost of a step bounded, however many classes and views there are."""

from sceneviews.core.errors import SceneviewsError

MAX_WIDTH = 96
"""Of a network's output, unless the user sets it. The losses' cost grows with its cube, and less loses accuracy."""
VIEWS_PER_STEP = 12
MVLDAN_COLUMNS = 192
"""MvLDAN's eigenproblem has one column for each output of each view in a step."""
_SPARE_OUTPUTS = 5
_UNLABELLED_WIDTH = 2


def mvldan_width(classes: int) -> int:
    if classes < 2:
        raise SceneviewsError("MvLDAN needs at least two classes")
    return min(classes + _SPARE_OUTPUTS, MAX_WIDTH)


def correlated_components(classes: int) -> int:
    """Views that share only their class have one correlated direction fewer than there are classes."""
    return _UNLABELLED_WIDTH if classes == 1 else classes - 1


def dmcca_width(classes: int) -> int:
    return min(correlated_components(classes), MAX_WIDTH)
