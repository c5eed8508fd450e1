"""The papers' analyses of a finished run."""
