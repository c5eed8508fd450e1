"""From a command's arguments to a plain config, through Hydra.

`hydra.main` is not used. It reads `sys.argv`, ends the process on an error, and cannot be called inside a user's own
Hydra app, and Python 3.14 rejects its argument parser. The flags are parsed here, and go to the object behind it.
"""

import argparse
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NoReturn, Self, cast

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.singleton import Singleton
from hydra.core.utils import JobRuntime
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.basecontainer import BaseContainer
from yaml import YAMLError

from sceneviews.cli import outside_parts
from sceneviews.cli.arguments import PATH_KEY, prepared
from sceneviews.cli.default_recipe import with_defaults
from sceneviews.cli.setting_errors import explained
from sceneviews.core.errors import SceneviewsError

Config = dict[str, Any]
NOT_CHOSEN = "."
"""What `conf/config.yaml` gives each of Hydra's folder settings."""
_ABSENT = object()
_INFO = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SceneviewsError(f"{message}; --help lists the options")


@dataclass(frozen=True)
class Settings:
    """The arguments of a command that takes settings. The flags have Hydra's names and meanings."""

    overrides: list[str]
    multirun: bool
    config_dir: str | None
    config_name: str
    cfg: str | None
    package: str | None
    resolve: bool
    info: str | None

    @classmethod
    def parse(cls, arguments: list[str]) -> Self:
        parser = _Parser(add_help=False, allow_abbrev=False)
        parser.add_argument("overrides", nargs="*")
        parser.add_argument("--multirun", "-m", action="store_true")
        parser.add_argument("--config-dir", "-cd", type=absolute)
        parser.add_argument("--config-name", "-cn", default="config")
        parser.add_argument("--cfg", "-c", choices=("job", "hydra", "all"))
        parser.add_argument("--package", "-p")
        parser.add_argument("--resolve", action="store_true")
        parser.add_argument("--info", "-i", nargs="?", const="all", choices=_INFO)
        options = parser.parse_intermixed_args(arguments)
        if options.config_dir and not os.path.isdir(options.config_dir):
            raise SceneviewsError(f"--config-dir names {options.config_dir}, which is not a folder")
        options.overrides = outside_parts.with_new_keys_allowed(prepared(options.overrides))
        if options.config_name == "config":
            options.overrides = with_defaults(options.overrides)
        return cls(**vars(options))

    def hydra(self) -> Hydra:
        """Call this inside `session`."""
        search_path = create_config_search_path("pkg://sceneviews.conf")
        if self.config_dir:
            search_path.prepend("command-line", f"file://{self.config_dir}", SearchPathQuery(provider="schema"))
        return Hydra("sceneviews", ConfigLoaderImpl(search_path))

    @contextmanager
    def session(self) -> Iterator[None]:
        """Use Hydra, with its errors explained, and then leave its global state as it was."""
        with _private_hydra_state(), self.explained():
            yield

    def explained(self) -> AbstractContextManager[None]:
        """Turn Hydra's errors into plain ones."""
        return explained(self._keys_beside, self._choices_with)

    def load(self, overrides: list[str], mode: RunMode = RunMode.RUN) -> DictConfig:
        """The config with its `hydra` node, and with nothing resolved yet."""
        return self.hydra().compose_config(self.config_name, overrides, mode)

    def plain(self, config: DictConfig) -> Config:
        """The current job's config, resolved and with absolute paths, so that a saved run works from any folder."""
        task = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        resolved = cast("Config", OmegaConf.to_container(task, resolve=True, throw_on_missing=True))
        job = HydraConfig.get()
        outside_parts.drop_replaced_defaults(resolved, job, self._default_of)
        _make_paths_absolute(resolved)
        if job.mode != RunMode.MULTIRUN:
            resolved["output_dir"] = chosen_folder(resolved["output_dir"], "hydra.run.dir", job.run.dir)
        return resolved

    @contextmanager
    def single_job(self) -> Iterator[Config]:
        """The config of one run, without launching it. Within the block, `HydraConfig` describes that run."""
        with self.session():
            config = self.load(self.overrides)
            HydraConfig.instance().set_config(config)
            yield self.plain(config)

    def _default_of(self, section: str, choice: str) -> Config:
        """A section's settings as the file of one choice gives them."""
        part = self.load([choice]).get(section)
        return cast("Config", OmegaConf.to_container(part)) if isinstance(part, DictConfig) else {}

    def _choices_with(self, key: str) -> list[str]:
        """The choices that have a setting, such as `dataset=manifest` for `dataset.path`."""
        group, _, name = key.partition(".")
        options = self.hydra().config_loader.get_group_options(group) if name else []
        found = []
        for choice in (f"{group}={option}" for option in options if not option.startswith("_")):
            with suppress(HydraException, YAMLError):
                if OmegaConf.select(self.load([choice]), key, default=_ABSENT) is not _ABSENT:
                    found.append(choice)
        return found

    def _keys_beside(self, wrong: str) -> list[str]:
        """The settings beside a mistyped one, under the groups that were chosen."""
        config = self.load([])
        groups = {*config.hydra.runtime.choices, "experiment"}
        chosen = [text.split(",")[0] for text in self.overrides if text.partition("=")[0] in groups]
        with suppress(HydraException):
            config = self.load(chosen)
        section = wrong.rpartition(".")[0]
        part = OmegaConf.select(config, section) if section else None
        if isinstance(part, DictConfig):
            return [f"{section}.{key!s}" for key in part if key != "_target_"]
        return [*(str(key) for key in config if key != "hydra"), "experiment"]


def compose(arguments: list[str]) -> Config:
    """The config that `sceneviews train` would use with these arguments."""
    with Settings.parse(arguments).single_job() as config:
        return config


def chosen_folder(output_dir: str | None, hydra_key: str, hydra_folder: str) -> str | None:
    """The folder that the user named, as `output_dir` or in Hydra's own way."""
    if hydra_folder == NOT_CHOSEN:
        return absolute(output_dir) if output_dir else None
    if output_dir and absolute(output_dir) != absolute(hydra_folder):
        raise SceneviewsError(f"output_dir={output_dir} and {hydra_key}={hydra_folder} differ; set only one of them")
    return absolute(hydra_folder)


def absolute(path: object) -> str:
    return os.path.abspath(os.path.expanduser(str(path)))


def quoted(text: str) -> str:
    """Any text, as the value of an override."""
    return QuotedString(text, Quote.single).with_quotes()


def _make_paths_absolute(config: Config) -> None:
    sections = {f"{name}.": part for name, part in config.items() if isinstance(part, dict)}
    for prefix, section in {"": config, **sections}.items():
        for key, value in section.items():
            is_path = isinstance(value, str | int | float) and PATH_KEY.fullmatch(f"{prefix}{key}")
            # `name` is a model on the Hugging Face hub, unless there is such a folder.
            if is_path and (key != "name" or os.path.isdir(absolute(value))):
                section[key] = absolute(value)


@contextmanager
def _private_hydra_state() -> Iterator[None]:
    """Hydra keeps its state in singletons, which a user's own Hydra app may be using."""
    store = ConfigStore.instance()
    stored, resolvers = store.repo, dict(BaseContainer._resolvers)
    borrowed = {kind: Singleton._instances.pop(kind, None) for kind in (HydraConfig, JobRuntime, version.VersionBase)}
    # An app's schema named `config` would otherwise be applied to our file of that name.
    store.repo = {name: node for name, node in stored.items() if name == "hydra" or name.startswith("_")}
    version.setbase("1.3")
    OmegaConf.register_new_resolver("sceneviews.gpus", _gpus, replace=True)
    try:
        yield
    finally:
        store.repo, BaseContainer._resolvers = stored, resolvers
        for kind, instance in borrowed.items():
            Singleton._instances.pop(kind, None)
            if instance is not None:
                Singleton._instances[kind] = instance


def _gpus(device: str, devices: int) -> int | None:
    """How many GPUs a launcher asks for on each node."""
    return None if device == "cpu" else devices
