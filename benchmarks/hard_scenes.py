"""Scenes and views on which tile-based renderers tend to fall off a cliff."""

import dataclasses

import numpy as np

from tilesplat import Camera, Scene


def take(scene, index):
    return Scene(*(a[index] for a in arrays_of(scene)))


def arrays_of(scene):
    return scene.means, scene.quats, scene.scales, scene.opacities, scene.sh


def copies(scene, side, up):
    """side × side copies on the ground, the first where the scene is."""
    across = np.linalg.svd(np.atleast_2d(up))[2][1:] * 6 * scene.bulk.radius
    steps = (np.arange(side) + side // 2) % side - side // 2
    means = [scene.means + np.float32(i * across[0] + j * across[1]) for i in steps for j in steps]
    rest = (np.concatenate([array] * side**2) for array in arrays_of(scene)[1:])
    return Scene(np.concatenate(means), *rest)


def up_of(cameras):
    up = -np.mean([camera.world_to_camera[1, :3] for camera in cameras], axis=0)
    return up / np.linalg.norm(up)


def moved(camera, position):
    pose = camera.world_to_camera.copy()
    pose[:3, 3] = -pose[:3, :3] @ position
    return dataclasses.replace(camera, world_to_camera=pose)


def _sheet(count, size, relief, opacity=(0.1, 1.0)):
    """Splats over a 16×9 rectangle at z = 10, and cameras that it fills."""
    rng = np.random.default_rng(0)
    means = rng.uniform(-1, 1, (count, 3)) * (8, 4.5, relief) + (0, 0, 10)
    scene = Scene(
        means.astype(np.float32),
        rng.normal(size=(count, 4)),
        size * np.exp(rng.normal(0, 0.4, (count, 3))),
        rng.uniform(*opacity, count),
        0.1 * rng.standard_normal((count, 16, 3), np.float32),
    )
    eyes = np.linspace(-0.3, 0.3, 8)
    return scene, [Camera.look_at((x, 0, 0), (x, 0, 1), fov=48, near=0.2) for x in eyes]


def hard_cases(garden, cameras):
    """Yields (name, scene, cameras), at 1080p unless the name says otherwise."""
    centre, radius = np.array(garden.bulk.centre), garden.bulk.radius
    shuffled = take(garden, np.random.default_rng(0).permutation(len(garden)))
    yield "garden, shuffled", shuffled, cameras
    yield "garden, from deep inside", garden, [moved(camera, centre) for camera in cameras]
    far = [moved(each, centre - 40 * radius * each.world_to_camera[2, :3]) for each in cameras]
    yield "garden, far off in about 300 pixels", garden, far
    yield "4M splats under a pixel in size", *_sheet(4_000_000, 0.003, 0.3)
    yield "a wall of 1M splats at one depth", *_sheet(1_000_000, 0.015, 0)
    yield "the same wall with relief", *_sheet(1_000_000, 0.015, 0.3)
    yield "300 faint, screen-filling splats", *_sheet(300, 8, 3, opacity=(0.01, 0.03))
    few = take(garden, slice(0, 1000 * (len(garden) // 1000), len(garden) // 1000))
    yield "1,000 splats, 360p", few, [camera.resized(640, 360) for camera in cameras]
    yield "garden copied 3×3", copies(garden, 3, up_of(cameras)), cameras
