"""Annotator finds and fixes wrong point labels."""
