"""Time every reader and writer on one scene, beside gsply and splat-transform where present.

    python benchmarks/formats.py SCENE [--splat-transform PATH] [--timeout SECONDS]

Files are in the page cache. Each figure comes from a fresh process, and is the best of a few.
"""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ENDINGS = (".ply", ".compressed.ply", ".splat", ".spz", ".sog", ".glb")

MEASURE = """
import json, re, sys, time
{setup}
wall, cpu = time.perf_counter(), time.process_time()
result = {work}
wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
print(json.dumps([wall, cpu, peak]))
"""
LOAD = ("import tilesplat", "tilesplat.load(sys.argv[1])")
SAVE = ("import tilesplat; s = tilesplat.load(sys.argv[1])", "tilesplat.save(s, sys.argv[2])")
GSPLY = ("import gsply", "gsply.plyread(sys.argv[1])")


def measure(task, *arguments):
    """Seconds, CPU seconds and peak bytes. Start-up and imports are not timed."""
    code = MEASURE.format(setup=task[0], work=task[1])
    return json.loads(subprocess.check_output([sys.executable, "-c", code, *map(str, arguments)]))


def shown(runs):
    wall, cpu, peak = map(min, zip(*runs, strict=True))
    return f"{wall:.2f} s ({cpu:.2f} CPU s, {peak / 1e6:.0f} MB)"


def peer(options, *arguments):
    """A whole run of splat-transform, start-up included."""
    command = [options.splat_transform, "-q", "-w", "-g", "cpu", *map(str, arguments)]
    start, before = time.perf_counter(), sum(os.times()[2:4])
    try:
        subprocess.run(command, check=True, capture_output=True, timeout=options.timeout)
    except subprocess.TimeoutExpired:
        return f"over {options.timeout:g} s"
    except subprocess.CalledProcessError:
        return "failed"
    return f"{time.perf_counter() - start:.2f} s ({sum(os.times()[2:4]) - before:.2f} CPU s)"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene")
    parser.add_argument("--splat-transform", help="its executable")
    parser.add_argument("--timeout", type=float, default=120)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    rounds = range(options.rounds)
    with tempfile.TemporaryDirectory() as folder:
        ply = Path(folder, "source.ply")
        measure(SAVE, options.scene, ply)
        if importlib.util.find_spec("gsply"):
            runs = [(measure(LOAD, ply), measure(GSPLY, ply)) for _ in range(7)]
            ours, theirs = map(shown, zip(*runs, strict=True))
            print(f"load PLY: {ours}; gsply {theirs}", flush=True)
        for ending in ENDINGS:
            path = Path(folder, "scene" + ending)
            saved = shown([measure(SAVE, ply, path) for _ in rounds])
            loaded = shown([measure(LOAD, path) for _ in rounds])
            print(f"{ending}: {path.stat().st_size / 1e6:.0f} MB, load {loaded}, save {saved}")
            if options.splat_transform:
                back, out = Path(folder, "back.ply"), Path(folder, "peer" + ending)
                written = "no writer" if ending == ".splat" else peer(options, ply, out)
                print(f"  splat-transform: to PLY {peer(options, path, back)}, from PLY {written}")
            sys.stdout.flush()


if __name__ == "__main__":
    main()
