"""What training and adapting may be asked for, by name and in words. It needs no torch."""

from annotator.learning.adaptation.recipes import RECIPES
from annotator.learning.method import LOSSES, NETS, TERMS, Method

__all__ = ["LOSSES", "NETS", "RECIPES", "TERMS", "Method"]
