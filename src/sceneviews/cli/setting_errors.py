"""Hydra's errors, worded for the user who typed the settings."""

import difflib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from sceneviews.core.errors import SceneviewsError, listing

Lookup = Callable[[str], list[str]]
_EXTRAS = {"optuna": "optuna", "joblib": "launchers", "submitit_slurm": "launchers", "submitit_local": "launchers"}


@contextmanager
def explained(keys_beside: Lookup, choices_with: Lookup) -> Iterator[None]:
    """For a key that is not a setting, these give the keys that it may mean, and the choices that have it."""
    try:
        yield
    except MissingConfigException as error:
        raise SceneviewsError(_missing_choice(error)) from None
    except OverrideParseException as error:
        raise SceneviewsError(
            f"cannot read {error.override!r}; write KEY=VALUE, and quote odd values as KEY=\"'VALUE'\""
        ) from None
    except YAMLError as error:
        raise SceneviewsError(f"a config file is not valid YAML: {' '.join(str(error).split())}") from None
    except (HydraException, OmegaConfBaseException) as error:
        message = (str(error) or str(error.__cause__)).strip().partition("\n")[0]
        if found := re.match(r"Could not override '([^']+)'", message):
            message = _unknown_key(found[1], keys_beside, choices_with)
        elif found := re.match(r"(?:Ambiguous value for argument|Sweep parameters) '(.+)'", message):
            message = (
                f"{found[1]} gives several values; add -m to sweep over them, "
                "or write [a,b] to let one run choose on validation data"
            )
        raise SceneviewsError(message) from None


def _unknown_key(key: str, keys_beside: Lookup, choices_with: Lookup) -> str:
    if choices := choices_with(key):
        return f"{key} is not a setting of the part that is chosen. It needs {' or '.join(choices)}."
    return f"{key} is not a setting.{_hint(key, keys_beside(key))}"


def _missing_choice(error: MissingConfigException) -> str:
    name = error.missing_cfg_file or ""
    group, _, choice = name.rpartition("/") if name.startswith("hydra/") else name.partition("/")
    if group.startswith("hydra/") and choice in _EXTRAS:
        return f"Hydra's {choice} plugin is not installed: pip install '.[{_EXTRAS[choice]}]' in the project's folder"
    options = [option for option in error.options or [] if not option.startswith("_")]
    if not options:
        return f"there is no choice {name}; --help lists them"
    return f"{group}={choice} is not a choice.{_hint(choice, options)}"


def _hint(wrong: str, options: list[str]) -> str:
    # Keys of one section share their prefix, which makes any two of them look alike.
    similarity = 0.8 if "." in wrong else 0.6
    if close := difflib.get_close_matches(wrong.lower(), options, 1, similarity):
        return f" Did you mean {close[0]}?"
    return f" Choose among: {listing(options, 30)}" if options else " The part that is chosen there has none."
