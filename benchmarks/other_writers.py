"""Large files in the forms that tilesplat reads but does not write. Only their sizes are right."""

import gzip
import json
import struct

import numpy as np

import tilesplat
from tilesplat import edit

KHR = "KHR_gaussian_splatting"


def split(scene, parts):
    ends = np.linspace(0, len(scene), parts + 1).astype(int)
    return [edit.select(scene, slice(*ends[n : n + 2])) for n in range(parts)]


def write_ksplat(scene, path, parts=1):
    """Uncompressed, at the format's highest SH degree."""
    count, sections = len(scene), split(edit.lower_degree(scene, 2), parts)
    with path.open("wb") as file:
        file.write(struct.pack("<BB2x4I", 0, 1, parts, parts, count, count).ljust(4096, b"\0"))
        for each in sections:
            header = struct.pack("<2I32xH", len(each), len(each), each.sh_degree)
            file.write(header.ljust(1024, b"\0"))
        for each in sections:
            shapes = each.means, each.scales, each.quats, each.opacities[:, None]
            file.write(np.hstack([*shapes, each.sh[:, 1:].reshape(len(each), -1)]).data)


def write_ascii(scene, path):
    """A hundredth of the splats, a hundred times."""
    tilesplat.save(tilesplat.edit.select(scene, slice(0, None, 100)), path)
    header, _, body = path.read_bytes().partition(b"end_header\n")
    rows = np.frombuffer(body, "<f4").reshape(-1, header.count(b"property"))
    header = header.replace(b"vertex %d" % len(rows), b"vertex %d00" % len(rows))
    text = "".join(" ".join(f"{value:.7g}" for value in row) + "\n" for row in rows.tolist())
    header = header.replace(b"binary_little_endian", b"ascii")
    path.write_bytes(header + b"end_header\n" + text.encode() * 100)


def write_rgb_ply(scene, path):
    floats = ["x", "y", "z", "opacity", *(f"scale_{n}" for n in range(3))]
    floats += [f"rot_{n}" for n in range(4)]
    lines = ["ply", "format binary_little_endian 1.0", f"element vertex {len(scene)}"]
    lines += [f"property float {name}" for name in floats]
    lines += [f"property uchar {name}" for name in ("red", "green", "blue")]
    shapes = np.column_stack([scene.means, scene.opacities, scene.scales, scene.quats])
    rows = np.hstack([shapes.view(np.uint8), np.full((len(scene), 3), 99, np.uint8)])
    path.write_bytes("\n".join([*lines, "end_header\n"]).encode() + rows.tobytes())


def write_usd(scene, path, parts=1):
    from pxr import Usd, Vt

    stage = Usd.Stage.CreateNew(str(path))
    for number, part in enumerate(split(scene, parts)):
        prim = stage.DefinePrim(f"/Splats{number}", "ParticleField3DGaussianSplat")
        sh = Vt.Vec3fArray.FromNumpy(part.sh.reshape(-1, 3))
        for name, values in {
            "positions": Vt.Vec3fArray.FromNumpy(part.means),
            "orientations": Vt.QuatfArray.FromNumpy(np.roll(part.quats, -1, axis=1)),
            "scales": Vt.Vec3fArray.FromNumpy(part.scales),
            "opacities": Vt.FloatArray.FromNumpy(part.opacities),
            "radiance:sphericalHarmonicsDegree": part.sh_degree,
            "radiance:sphericalHarmonicsCoefficients": sh,
        }.items():
            prim.GetAttribute(name).Set(values)
    stage.Save()


def write_spark_tree(scene, path):
    """Every third splat is a parent."""
    tilesplat.save(scene, path, version=3)
    raw = bytearray(gzip.decompress(path.read_bytes()))
    raw[14] |= 0x80
    children = (np.arange(len(scene)) % 3 == 0).astype("<u2").tobytes()
    path.write_bytes(gzip.compress(raw + children + bytes(4 * len(scene)), 1))


def write_streamed_sog(scene, path, parts=2):
    names, leaves = [f"part{number}.sog" for number in range(parts)], []
    for number, part in enumerate(split(scene, parts)):
        tilesplat.save(part, path.with_name(names[number]))
        leaves.append({"lods": {"0": {"file": number, "offset": 0, "count": len(part)}}})
    path.write_text(json.dumps({"lodLevels": 1, "filenames": names, "tree": {"children": leaves}}))


def _as_gltf(scene, path, change):
    """`change` takes a GLB's JSON, and a function that adds a buffer view of an array."""
    glb = path.with_suffix(".glb")
    tilesplat.save(scene, glb)
    with glb.open("r+b") as file:
        length = struct.unpack("<12xI4x", file.read(20))[0]
        data = json.loads(file.read(length))
        data["buffers"] = [{"uri": glb.name}]
        for view in data["bufferViews"]:
            view["byteOffset"] += 28 + length

        def add_view(array):
            start = file.seek(0, 2)
            view = {"buffer": 0, "byteOffset": start, "byteLength": file.write(array.tobytes())}
            data["bufferViews"].append(view)
            return {"bufferView": len(data["bufferViews"]) - 1}

        change(data, add_view)
    path.write_text(json.dumps(data))


def write_intricate_gltf(scene, path):
    """Two instances, one far off, of splats that are quantised, sparse and indexed."""

    def change(data, add_view):
        order = add_view(np.arange(len(scene), dtype="<u4")[::-1][: len(scene) // 2])
        indices = {"componentType": 5125, "type": "SCALAR", "count": len(scene) // 2}
        for accessor in data["accessors"][1:]:
            accessor |= {"componentType": 5122, "normalized": True}
        places = add_view(np.arange(len(scene), dtype="<u4")) | {"componentType": 5125}
        sparse = {"count": len(scene), "indices": places, "values": {"bufferView": 0}}
        data["accessors"][0]["sparse"] = sparse
        data["accessors"].append(indices | order)
        data["meshes"][0]["primitives"][0]["indices"] = len(data["accessors"]) - 1
        far = {"mesh": 0, "translation": [6e6, 0, 0], "rotation": [0, 0.6, 0, 0.8]}
        data["nodes"], data["scenes"] = [{"mesh": 0}, far], [{"nodes": [0, 1]}]

    _as_gltf(scene, path, change)


def write_spz_gltf(scene, path):
    def change(data, add_view):
        tilesplat.save(scene, path.with_suffix(".spz"), version=3)
        view = add_view(np.fromfile(path.with_suffix(".spz"), np.uint8))
        settings = data["meshes"][0]["primitives"][0]["extensions"][KHR]
        settings["extensions"] = {f"{KHR}_compression_spz_2": view}

    _as_gltf(scene, path, change)
