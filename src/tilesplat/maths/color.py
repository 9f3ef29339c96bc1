"""The sRGB transfer function, continued above 1."""

from tilesplat.maths.scalar import ONE, f32, scalar


@scalar
def to_linear(value: float) -> float:
    if value <= f32(0.04045):
        return value * f32(1 / 12.92)
    return ((value + f32(0.055)) * f32(1 / 1.055)) ** f32(2.4)


@scalar
def to_srgb(value: float) -> float:
    if value <= f32(0.0031308):
        return value * f32(12.92)
    return f32(1.055) * value ** (ONE / f32(2.4)) - f32(0.055)
