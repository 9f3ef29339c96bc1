"""The memory that loading a file takes beyond the scene's own arrays. Linux only.

    python benchmarks/formats_memory.py SCENE [--copies 1 4] [--only FORM...]

The scene is repeated, and written in each form. Each file is loaded by a fresh process, whose
anonymous memory this one reads every millisecond. The interpreter and its libraries are not
counted, and neither are pages mapped from files.
"""

import argparse
import re
import select
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import other_writers as writers

import tilesplat
from tilesplat import edit

FORMS = {
    "PLY": ("a.ply", tilesplat.save),
    "ASCII PLY": ("a.ply", writers.write_ascii),
    "PLY with 8-bit colours": ("a.ply", writers.write_rgb_ply),
    "compressed PLY": ("a.compressed.ply", tilesplat.save),
    ".splat": ("a.splat", tilesplat.save),
    ".ksplat, two sections": ("a.ksplat", partial(writers.write_ksplat, parts=2)),
    "SPZ 3": ("a.spz", partial(tilesplat.save, version=3)),
    "SPZ 4": ("a.spz", tilesplat.save),
    "SPZ, a Spark tree": ("a.spz", writers.write_spark_tree),
    "SOG": ("a.sog", tilesplat.save),
    "SOG, degree 0": ("a.sog", lambda s, path: tilesplat.save(edit.lower_degree(s, 0), path)),
    "streamed SOG, two files": ("lod-meta.json", writers.write_streamed_sog),
    "GLB": ("a.glb", tilesplat.save),
    "glTF, instanced, quantised, sparse and indexed": ("a.gltf", writers.write_intricate_gltf),
    "glTF with SPZ": ("a.gltf", writers.write_spz_gltf),
    "USDC, two prims": ("a.usdc", partial(writers.write_usd, parts=2)),
}
LOAD = """
import sys
import tilesplat.formats.gltf.read, tilesplat.formats.ply.read, tilesplat.formats.sog.bundles
if ".usd" in sys.argv[1]:
    import pxr.UsdGeom
print(flush=True)
input()
s = tilesplat.load(sys.argv[1])
arrays = [s.means, s.quats, s.scales, s.opacities, s.sh]
arrays += [*s.extras.properties.values(), *s.extras.originals.values()]
print(sum(array.nbytes for array in arrays), flush=True)
input()
"""


def anonymous(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return 1024 * int(re.search(r"RssAnon:\s*(\d+)", status)[1])


def measure(path):
    """The bytes of the scene, and the most that loading took beyond them."""
    command, pipe = [sys.executable, "-c", LOAD, path], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0) as process:
        process.stdout.readline()
        before = peak = anonymous(process)
        process.stdin.write(b"\n")
        while not select.select([process.stdout], [], [], 0.001)[0]:
            peak = max(peak, anonymous(process))
        arrays = int(process.stdout.readline())
        excess = max(peak, anonymous(process)) - before - arrays
        process.stdin.write(b"\n")
    return arrays, excess


def cell(scene, copies, name, write):
    with tempfile.TemporaryDirectory() as folder:
        write(edit.merge([scene] * copies), Path(folder, name))
        arrays, excess = measure(Path(folder, name))
    return f"{arrays / 1e6:,.0f} + {excess / 1e6:.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene")
    parser.add_argument("--copies", type=int, nargs="+", default=[1, 4])
    parser.add_argument("--only", nargs="+", choices=FORMS, default=FORMS)
    flags = parser.parse_args()
    scene = tilesplat.load(flags.scene)
    print("| MB: scene + most beyond it |", *(f"{len(scene) * n:,} splats |" for n in flags.copies))
    print("|---" * (len(flags.copies) + 1) + "|")
    for form in flags.only:
        cells = (cell(scene, copies, *FORMS[form]) + " |" for copies in flags.copies)
        print(f"| {form} |", *cells, flush=True)


if __name__ == "__main__":
    main()
