"""The definition of the image: float64, untiled, and sharing no maths with the back ends."""

from tilesplat.reference.image import render

__all__ = ["render"]
