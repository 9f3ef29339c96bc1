"""The memory that loading a file takes beyond the scene's own arrays. Linux only.

    python benchmarks/formats_memory.py FILE...

Each file is loaded by a fresh process, whose anonymous memory this one reads every millisecond.
The interpreter and its libraries are counted apart, and pages mapped from files not at all.
"""

import json
import re
import select
import subprocess
import sys
from pathlib import Path

LOAD = """
import json, sys, time
import tilesplat.formats.gltf.read, tilesplat.formats.ply.read, tilesplat.formats.sog.bundles
if ".usd" in sys.argv[1]:
    import pxr.UsdGeom
print(flush=True)
input()
wall, cpu = time.perf_counter(), time.process_time()
s = tilesplat.load(sys.argv[1])
wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
arrays = [s.means, s.quats, s.scales, s.opacities, s.sh]
extras = [*s.extras.properties.values(), *s.extras.originals.values()]
print(json.dumps([wall, cpu, *(sum(a.nbytes for a in x) for x in (arrays, extras))]), flush=True)
input()
"""


def anonymous(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return 1024 * int(re.search(r"RssAnon:\s*(\d+)", status)[1])


def measure(path):
    command, pipe = [sys.executable, "-c", LOAD, path], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0) as process:
        process.stdout.readline()
        before = peak = anonymous(process)
        process.stdin.write(b"\n")
        while not select.select([process.stdout], [], [], 0.001)[0]:
            peak = max(peak, anonymous(process))
        wall, cpu, arrays, extras = json.loads(process.stdout.readline())
        excess = max(peak, anonymous(process)) - before - arrays - extras
        process.stdin.write(b"\n")
    return (
        f"{excess / 1e6:.0f} MB over arrays of {arrays / 1e6:.0f}, extras of {extras / 1e6:.0f} "
        f"and Python's {before / 1e6:.0f}; {wall:.2f} s ({cpu:.2f} CPU s)"
    )


if __name__ == "__main__":
    for path in sys.argv[1:]:
        print(f"{Path(path).name}: {measure(path)}", flush=True)
