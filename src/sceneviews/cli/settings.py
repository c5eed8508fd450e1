"""From Hydra's command line to a plain config, with mistakes explained."""

import difflib
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, cast

import hydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from sceneviews.cli.arguments import PATH_KEY, prepared
from sceneviews.cli.console import plain_errors, speak
from sceneviews.core.errors import SceneviewsError, listing

Config = dict[str, Any]
_MODULE = "sceneviews.conf"


def swept_keys(arguments: list[str]) -> list[str]:
    with explained(arguments):
        overrides = OverridesParser.create().parse_overrides(
            [text for text in arguments if "=" in text and text[0] != "-"]
        )
    return [override.get_key_element() for override in overrides if override.is_sweep_override()]


def plain(config: DictConfig) -> Config:
    """Resolved, and with absolute paths, so that the saved config and model work from any folder."""
    resolved = cast("Config", OmegaConf.to_container(config, resolve=True, throw_on_missing=True))
    holders = [("", resolved), *((f"{name}.", part) for name, part in resolved.items() if isinstance(part, dict))]
    for prefix, holder in holders:
        for key, value in holder.items():
            if value is not None and PATH_KEY.fullmatch(f"{prefix}{key}"):
                path = os.path.expanduser(str(value))
                if key != "name" or os.path.isdir(path):
                    holder[key] = os.path.abspath(path)
    return resolved


def compose(arguments: list[str]) -> Config:
    with explained(arguments):
        return plain(_compose(prepared(arguments)))


def _compose(arguments: list[str]) -> DictConfig:
    with hydra.initialize_config_module(_MODULE, version_base="1.3"):
        return hydra.compose("config", arguments)


def launch(task: Callable[[Config], None], arguments: list[str]) -> None:
    """Hand the arguments to Hydra, which runs the task once, or for each job of a sweep through its launcher."""
    typed, os.environ["HYDRA_FULL_ERROR"] = sys.argv, "1"
    entry = partial(_enter, task, typed)
    vars(entry).update(__module__=__name__, __name__="sceneviews")
    # Hydra's parser takes flags only before or after all the settings.
    flags = [argument for argument in arguments if argument in ("-m", "--multirun")]
    sys.argv = [typed[0], *flags, *prepared([argument for argument in arguments if argument not in flags])]
    try:
        with explained(arguments):
            hydra.main(f"pkg://{_MODULE}", "config", version_base="1.3")(entry)()
    finally:
        sys.argv = typed


def _enter(task: Callable[[Config], None], typed: list[str], config: DictConfig) -> None:
    sys.argv = typed  # Lightning starts the other ranks by repeating the command.
    speak()
    with plain_errors(), explained([]):  # Before Hydra adds its own lines.
        task(plain(config))


@contextmanager
def explained(arguments: list[str]) -> Iterator[None]:
    try:
        yield
    except MissingConfigException as error:
        group, _, choice = (error.missing_cfg_file or "").partition("/")
        options = [option for option in error.options or [] if not option.startswith("_")]
        if not options:
            raise SceneviewsError(f"there is no choice {error.missing_cfg_file}; --help lists them") from None
        raise SceneviewsError(f"{group}={choice} is not a choice.{_hint(choice, options)}") from None
    except OverrideParseException as error:
        raise SceneviewsError(
            f"cannot read {error.override!r}; write KEY=VALUE, and quote odd values as KEY=\"'VALUE'\""
        ) from None
    except (HydraException, OmegaConfBaseException) as error:
        first = str(error).strip().splitlines()[0]
        if found := re.match(r"Could not override '([^']+)'", first):
            raise SceneviewsError(
                f"{found[1]} is not a setting.{_hint(found[1], _keys(arguments, found[1]))}"
            ) from None
        remedy = "; add -m to sweep, or write [a,b] to choose on validation data" if "Ambiguous" in first else ""
        raise SceneviewsError(first + remedy) from None


def _keys(arguments: list[str], wrong: str) -> list[str]:
    """The settings beside the wrong one, under the groups that were chosen."""
    defaults = plain(_compose([]))
    chosen = [
        text.split(",")[0]
        for text in arguments
        if text.partition("=")[0].partition("@")[0] in {*defaults, "experiment"}
    ]
    try:
        config = plain(_compose(chosen))
    except HydraException:
        config = defaults
    section = wrong.partition(".")[0]
    if "." in wrong and isinstance(config.get(section), dict):
        return [f"{section}.{key}" for key in config[section] if key != "_target_"]
    return [*config, "experiment"]


def _hint(wrong: str, options: list[str]) -> str:
    close = difflib.get_close_matches(wrong.lower(), options, 1, 0.8 if "." in wrong else 0.6)
    if close:
        return f" Did you mean {close[0]}?"
    return f" Choose among: {listing(options, 30)}" if options else " The part that is chosen there has none."
