"""A simulator's sensor loop: moving objects, 16 cameras, depth, and a mesh among the splats.

    python examples/simulator.py [--steps 24] [--size 160] [--device auto] [--out simulator.png]

The scenes are prepared once. Each step passes only poses and the mesh renderer's buffers.
"""

import argparse
import time

import numpy as np
from PIL import Image

import tilesplat
from tilesplat import Camera, MeshBuffer, Renderer, Scene

UP = (0, -1, 0)
BALL_RADIUS = 0.17


def drone(color, count=600):
    """A ring of splats about its own origin."""
    angles = np.linspace(0, 2 * np.pi, count)
    means = 0.16 * np.column_stack([np.cos(angles), 0.2 * np.sin(4 * angles), np.sin(angles)])
    quats, scales = np.tile([1, 0, 0, 0], (count, 1)), np.full((count, 3), 0.014)
    return Scene(means, quats, scales, np.ones(count), colors=np.tile(color, (count, 1)))


def circling(angle, height):
    """The scene-to-world pose of something that flies around the island."""
    cos, sin = np.cos(angle), np.sin(angle)
    return [[cos, 0, sin, 1.3 * sin], [0, 1, 0, -height], [-sin, 0, cos, 1.3 * cos], [0, 0, 0, 1]]


def ball_buffers(camera, centre):
    """Stands in for a mesh renderer: the colour and view depth of one ball."""
    rows, columns = np.mgrid[: camera.height, : camera.width] + 0.5
    rays = np.dstack([columns, rows, np.ones_like(rows)]) @ np.linalg.inv(camera.K).T
    centre = (camera.world_to_camera @ (*centre, 1))[:3]
    squares, along = (rays * rays).sum(axis=2), rays @ centre
    gap = along**2 - squares * (centre @ centre - BALL_RADIUS**2)
    depth = np.where(gap > 0, (along - np.sqrt(np.abs(gap))) / squares, 0)  # 0: no geometry
    normals = (rays * depth[..., None] - centre) / BALL_RADIUS
    light = (0.55 + 0.45 * normals @ (-0.5, -0.7, -0.5)).clip(0, 1)
    return MeshBuffer(light[..., None] * (1.0, 0.35, 0.15), depth)


def contact_sheet(frames):
    """Four rows of cameras, each as colour and then depth."""
    pairs = [
        np.hstack([frame.rgb, tilesplat.picture(frame, "depth", depth_range=(2.5, 6))])
        for frame in map(tilesplat.Frame.numpy, frames)
    ]
    return np.vstack([np.hstack(pairs[first : first + 4]) for first in range(0, 16, 4)])


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=24)
    parser.add_argument("--size", type=int, default=160, help="each camera's width and height")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--out", default="simulator.png", help="an animated PNG")
    flags = parser.parse_args(arguments)

    scenes = [tilesplat.demo_scene(detail=0.2), drone((0.1, 0.9, 1)), drone((1, 0.9, 0.1))]
    renderer, sky = Renderer(scenes, flags.device), tilesplat.demo_sky(256)
    first = Camera.look_at((0, -1.4, -4), (0, -0.2, 0), fov=42, width=flags.size, height=flags.size)
    cameras = list(tilesplat.orbit(first, (0, 0, 0), UP, 16))

    sheets, seconds = [], []
    for angle in np.linspace(0, 2 * np.pi, flags.steps, endpoint=False):
        poses = [np.eye(4), circling(angle, 0.5), circling(3 - angle, 0.9)]
        ball = (0.55, -0.15 - 0.5 * abs(np.sin(angle)), -0.3)
        meshes = [ball_buffers(camera, ball) for camera in cameras]
        start = time.perf_counter()
        frames = renderer.render(
            cameras, ("rgb", "depth"), poses=poses, mesh=meshes, background=sky, dtype="uint8"
        )
        seconds.append(time.perf_counter() - start)
        sheets.append(Image.fromarray(contact_sheet(frames)))

    sheets[0].save(flags.out, save_all=True, append_images=sheets[1:], duration=80, loop=0)
    print(f"{1e3 * np.median(seconds):.1f} ms a step on {renderer.device}; wrote {flags.out}")


if __name__ == "__main__":
    main()
