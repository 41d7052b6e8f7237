"""Decoding images, and their pyramids."""
