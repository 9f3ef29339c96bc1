"""Scenes, cameras, options, frames and errors: the types that every layer shares."""
