"""Decoding images and video, scene cuts and optical flow."""
