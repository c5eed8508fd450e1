"""The command line: the only code that knows Hydra. Heavy libraries are imported only once a command needs them."""

from sceneviews.cli.main import main

__all__ = ["main"]
