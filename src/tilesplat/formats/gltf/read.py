"""Reading the splat primitives of a glTF scene, each through its node's transform."""

import functools
import io
import itertools
import logging
import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from tilesplat.core.arrays import Array, as_array
from tilesplat.core.axes import AXES
from tilesplat.core.camera import MAX_SIDE, Camera
from tilesplat.core.errors import FormatError, LimitError
from tilesplat.core.scene import MAX_SH_DEGREE, Metadata, Scene
from tilesplat.formats import edit, in_place
from tilesplat.formats.blocks import for_blocks
from tilesplat.formats.checks import blank_scene, check_size, whole
from tilesplat.formats.codes import dc_of
from tilesplat.formats.comments import with_comments
from tilesplat.formats.gltf.document import EXTENSION, Document, Json, checked_indices, sh_attribute
from tilesplat.formats.spz import read as spz

MAX_PRIMITIVES = 65536
_OLD_SPZ = "KHR_spz_gaussian_splats_compression"
_SPZ = (f"{EXTENSION}_compression_spz_2", f"{EXTENSION}_compression_spz")
_CAMERA_HEIGHT = 1080  # glTF's cameras have no size in pixels


def read(path: Path) -> Scene:
    document = Document(path)
    nodes = list(document.nodes())
    placed = _placed(document, nodes)
    degree = max(_degree(_attributes(primitive)) for primitive, _ in placed)
    check_size(sum(_count(document, primitive) for primitive, _ in placed), degree)
    scene = edit.merge(in_place.transform(_primitive(document, p), to) for p, to in placed)
    cameras = (_camera(document, node, matrix) for node, matrix in nodes if "camera" in node)
    metadata = replace(scene.metadata, up=AXES["+y"], camera=next(filter(None, cameras), None))
    extras = document.json.get("asset", {}).get("extras")
    comments = extras.get("tilesplat_comments", ()) if isinstance(extras, dict) else ()
    return scene.replace(metadata=with_comments(metadata, comments))


def _placed(document: Document, nodes: list[tuple[Json, Array]]) -> list[tuple[Json, Array]]:
    """Each instance of a splat primitive, with its matrix."""

    @functools.cache
    def splats_of(mesh: int) -> list[Json]:
        primitives = document.entry("meshes", mesh)["primitives"]
        return [p for p in primitives if {EXTENSION, _OLD_SPZ} & set(p.get("extensions", ()))]

    found = (
        (primitive, matrix)
        for node, matrix in nodes
        if "mesh" in node
        for primitive in splats_of(node["mesh"])
    )
    placed = list(itertools.islice(found, MAX_PRIMITIVES + 1))
    if len(placed) > MAX_PRIMITIVES:
        raise LimitError(f"a glTF scene may place at most {MAX_PRIMITIVES:,} splat primitives")
    if not placed:
        raise FormatError(f"this glTF has no Gaussian splats: no primitive uses {EXTENSION}")
    return placed


def _attributes(primitive: Json) -> Json:
    """By their names with no prefix. Drafts of the extension began them with an underscore."""
    return {name.split(":")[-1].lstrip("_"): i for name, i in primitive["attributes"].items()}


def _degree(attributes: Json) -> int:
    return max(d for d in range(MAX_SH_DEGREE + 1) if not d or sh_attribute(d * d) in attributes)


def _count(document: Document, primitive: Json) -> int:
    index = primitive.get("indices", primitive["attributes"]["POSITION"])
    return whole(document.entry("accessors", index)["count"], "an accessor's count")


def _primitive(document: Document, primitive: Json) -> Scene:
    extensions, attributes = primitive["extensions"], _attributes(primitive)
    if "KHR_draco_mesh_compression" in extensions:
        raise FormatError("its splats use Draco compression, which is not supported")
    settings = extensions.get(EXTENSION, {})
    inner = extensions | settings.get("extensions", {})
    if name := next((name for name in (*_SPZ, _OLD_SPZ) if name in inner), None):
        scene = spz.decode(io.BytesIO(document.view(inner[name]["bufferView"]).data))
        scene = _unpacked(scene, document.entry("accessors", attributes["POSITION"]), name)
    else:
        scene = _from_accessors(document, attributes)
    if "indices" in primitive:
        indices = checked_indices(document.accessor(primitive["indices"]), len(scene))
        if len(indices) != len(scene) or (indices[1:] <= indices[:-1]).any():
            scene = edit.select(scene, indices)
    if (kernel := settings.get("kernel", "ellipse")) != "ellipse":
        logging.getLogger("tilesplat").warning("drawing the kernel %.40r as a Gaussian", kernel)
    scene.metadata = Metadata(
        antialiased=scene.metadata.antialiased,
        color_space="linear" if settings.get("colorSpace") == "lin_rec709_display" else "srgb",
        sort="depth" if settings.get("sortingMethod") == "zDepth" else "distance",
    )
    return scene


def _unpacked(scene: Scene, position: Json, extension: str) -> Scene:
    """The draft stores splats half a turn about y from glTF's axes, but not every writer does.

    The bounds that POSITION declares tell which, unless the scene is symmetric.
    """
    if len(scene) != position["count"]:
        raise FormatError(f"its SPZ data has {len(scene):,} splats, and POSITION another count")
    turned = extension != _OLD_SPZ
    if len(scene) and "min" in position and "max" in position:
        declared = np.add(position["min"], position["max"])[::2]
        found = (scene.means.min(axis=0) + scene.means.max(axis=0))[::2]
        if np.abs(found).max() > 0.01 * scene.bulk.radius and declared.any():
            turned = declared @ found < 0
    return in_place.transform(scene, np.diag([-1, 1, -1, 1])) if turned else scene


def _from_accessors(document: Document, attributes: Json) -> Scene:
    means = as_array("POSITION", document.accessor(attributes["POSITION"]), ("N", 3))
    count, degree = len(means), _degree(attributes)

    def values(name: str, width: int | str) -> Array:
        if name not in attributes:
            raise FormatError(f"its splats lack the attribute {name}")
        return as_array(name, document.accessor(attributes[name]), (count, width))

    def color() -> Array:  # Drafts kept the base colour and the opacity in COLOR_0.
        rgba = values("COLOR_0", "C")
        return rgba / np.iinfo(rgba.dtype).max if rgba.dtype.kind == "u" else rgba

    quats, scales = values("ROTATION", 4), values("SCALE", 3)
    drafted = "COLOR_0" in attributes
    alphas = color()[:, 3:] if drafted and "OPACITY" not in attributes else values("OPACITY", 1)
    base = sh_attribute(0)
    sh = [dc_of(color()[:, :3]) if drafted and base not in attributes else values(base, 3)]
    sh += [values(sh_attribute(index), 3) for index in range(1, (degree + 1) ** 2)]
    triples = [np.asarray(each, np.float32).view("V12")[:, 0] for each in sh]  # quick to copy
    scene = blank_scene(count, degree)

    def fill(block: slice) -> None:
        scene.means[block], scene.scales[block] = means[block], scales[block]
        scene.quats[block] = np.roll(quats[block], 1, axis=1)
        scene.opacities[block] = alphas[block, 0]
        for target, source in zip(scene.sh[block].view("V12")[..., 0].T, triples, strict=True):
            target[:] = source[block]

    for_blocks(fill, count, 4096)
    return scene


def _camera(document: Document, node: Json, matrix: Array) -> Camera | None:
    lens = document.entry("cameras", node["camera"]).get("perspective")
    if lens is None:
        return None
    eye, back, up = matrix[:3, 3], matrix[:3, 2], matrix[:3, 1]
    width = min(max(round(_CAMERA_HEIGHT * lens.get("aspectRatio", 16 / 9)), 1), MAX_SIDE)
    return Camera.look_at(
        *(eye, eye - back, up),
        fov=math.degrees(lens["yfov"]),
        width=width,
        height=_CAMERA_HEIGHT,
        near=lens.get("znear"),
        far=lens.get("zfar", math.inf),
        name=str(node.get("name", "")),
    )
