"""Readers and writers for scenes, cameras, images and video."""
