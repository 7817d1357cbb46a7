"""Runs: their updates, their logs and their files."""
