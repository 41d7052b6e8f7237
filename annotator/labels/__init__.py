"""Data sets, points, findings and edits, as arrays and frozen dataclasses."""
