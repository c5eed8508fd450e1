"""Errors that a user can fix. The command line prints them without a traceback."""

from collections.abc import Iterable


class SceneviewsError(ValueError):
    """Bad input or settings. The message gives the cause and the remedy."""


class AudioError(SceneviewsError):
    """One recording cannot be used."""


def listing(items: Iterable[object], limit: int = 8, separator: str = ", ") -> str:
    """Join the first few items and count the rest."""
    texts = [str(item) for item in items]
    rest = [f"and {len(texts) - limit} more"] if len(texts) > limit else []
    return separator.join(texts[:limit] + rest)


def refuse(problems: list[str]) -> None:
    """Raise one error that names every problem, if there are any."""
    if len(problems) == 1:
        raise SceneviewsError(problems[0])
    if problems:
        raise SceneviewsError(f"{len(problems)} problems:\n" + "\n".join(f"- {text}" for text in problems))
