"""Annotator finds and fixes wrong point labels. Its Python interface is `annotator.api`."""

__version__ = "0.1.0"
