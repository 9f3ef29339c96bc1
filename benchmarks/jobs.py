"""What a frame costs a dataset job besides drawing it: python benchmarks/jobs.py SCENE CAMERAS

Times are CPU time, summed over threads, so they say how many cores a rate of frames takes.
"""

import pickle
import sys
import tempfile
import time
from pathlib import Path

import tilesplat
from tilesplat.farm.fingerprint import fingerprint

FILES = [
    ("rgb", ".png", "uint8"),
    ("rgb", ".jpg", "uint8"),
    ("rgb", ".npy", "uint8"),
    ("rgb", ".exr", "float16"),
    ("depth", ".png", "uint8"),
]


def timed(function, *arguments, **keywords):
    start = time.process_time()
    result = function(*arguments, **keywords)
    return result, time.process_time() - start


def main(scene_path, cameras_path):
    scene, seconds = timed(tilesplat.load, scene_path)
    arrays = scene.means, scene.quats, scene.scales, scene.opacities, scene.sh
    print(f"load: {seconds:.2f} s, {sum(array.nbytes for array in arrays) / 1e6:.0f} MB")
    print(f"fingerprint of the scene: {timed(fingerprint, scene)[1]:.2f} s")
    cameras = tilesplat.load_cameras(cameras_path)
    made, making = timed(list, tilesplat.orbit(cameras[0], (0, 0, 0), (0, -1, 0), 1000))
    seconds = making + timed(fingerprint, made)[1] + timed(pickle.dumps, made)[1]
    print(f"making, fingerprinting and pickling a camera: {1e3 * seconds / len(made):.2f} ms")
    renderer = tilesplat.Renderer(scene)
    with tempfile.TemporaryDirectory() as folder:
        for view, suffix, dtype in FILES:
            path, times, sizes = Path(folder, "frame" + suffix), [], []
            for frame in renderer.stream(cameras[::4], view, dtype=dtype):
                saves = [
                    timed(tilesplat.save_image, path, frame, view, depth_scale=100)[1]
                    for _ in range(3)
                ]
                times.append(min(saves))
                sizes.append(path.stat().st_size)
            milliseconds, megabytes = 1e3 * sum(times) / len(times), sum(sizes) / len(sizes) / 1e6
            print(f"{view} {suffix}: {milliseconds:.1f} ms, {megabytes:.2f} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
