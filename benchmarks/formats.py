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

from other_writers import write_ascii, write_ksplat, write_usd

import tilesplat

# The files that tilesplat writes: their version, and splat-transform's flags for the same.
WRITTEN = {
    "a.ply": (None, []),
    "a.compressed.ply": (None, []),
    "a.splat": (None, None),
    "v4.spz": (4, []),
    "v3.spz": (3, ["--spz-version", 3]),
    "v2.sog": (2, ["--sog-version", 2]),
    "v3.sog": (3, []),
    "a.glb": (None, []),
}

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
SAVE = (
    "import tilesplat; s = tilesplat.load(sys.argv[1])",
    "tilesplat.save(s, sys.argv[2], version=int(sys.argv[3]) or None)",
)
GSPLY = ("import gsply", "gsply.plyread(sys.argv[1])")
GSPLY_CPP = ("import gsply; gsply.use_backend('cpp')", GSPLY[1])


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
        return f"over {options.timeout:g} s ({sum(os.times()[2:4]) - before:.0f} CPU s so far)"
    except subprocess.CalledProcessError:
        return "failed"
    return f"{time.perf_counter() - start:.2f} s ({sum(os.times()[2:4]) - before:.2f} CPU s)"


ONLY_READ = {"a.ksplat": write_ksplat, "ascii.ply": write_ascii, "a.usdc": write_usd}


def compare(name, ply, options):
    path, rounds = ply.with_name(name), range(options.rounds)
    version, flags = WRITTEN.get(name, (None, None))
    if name in WRITTEN:
        print(f"{name}: save", shown([measure(SAVE, ply, path, version or 0) for _ in rounds]))
    else:
        ONLY_READ[name](tilesplat.load(ply), path)
    loaded = shown([measure(LOAD, path) for _ in rounds])
    print(f"{name}: load {loaded}; {path.stat().st_size / 1e6:.0f} MB on disk", flush=True)
    if options.splat_transform:
        print("  splat-transform, to PLY:", peer(options, path, ply.with_name("back.ply")))
        if flags is not None:
            print("  splat-transform, from PLY:", peer(options, ply, *flags, path), flush=True)
    path.unlink(missing_ok=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene")
    parser.add_argument("--splat-transform", help="its executable")
    parser.add_argument("--timeout", type=float, default=120)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=[*WRITTEN, *ONLY_READ])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        ply = Path(folder, "source.ply")
        measure(SAVE, options.scene, ply, 0)
        if importlib.util.find_spec("gsply"):
            runs = [[measure(task, ply) for task in (LOAD, GSPLY, GSPLY_CPP)] for _ in range(7)]
            ours, theirs, native = map(shown, zip(*runs, strict=True))
            print(f"load PLY: {ours}; gsply {theirs}; its C++ back end {native}", flush=True)
        for name in options.only or [*WRITTEN, *ONLY_READ]:
            compare(name, ply, options)


if __name__ == "__main__":
    main()
