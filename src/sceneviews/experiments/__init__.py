"""One run from its settings to its results, and what is built on runs."""
