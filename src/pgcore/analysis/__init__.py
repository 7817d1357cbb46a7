"""Comparing methods, and checking estimators and users' parts against the truth."""
