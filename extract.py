"""The same as `sceneviews extract`. Run it with --help for the settings and examples."""

import sys

from sceneviews.cli import main

if __name__ == "__main__":
    main(["extract", *sys.argv[1:]])
