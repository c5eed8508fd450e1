"""Scores and the statistics behind the reports."""
