"""SOG: a scene as WebP images and codebooks."""
