"""The networks, losses and settings that `train` may be asked for, by name and in words. It needs no torch."""

from annotator.learning.method import LOSSES, NETS, TERMS, Method

__all__ = ["LOSSES", "NETS", "TERMS", "Method"]
