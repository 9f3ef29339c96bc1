"""Drop-ins for the rasterizers of gsplat and of Inria: change one import."""
