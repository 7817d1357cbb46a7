"""The batch that every source of episodes gives, and every method takes."""

from .batch import Columns, Credit, Episodes

__all__ = ["Columns", "Credit", "Episodes"]
