"""The same as `sceneviews train`. Run it with --help for the settings and examples."""

import sys

from sceneviews.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
