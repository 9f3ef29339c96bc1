"""Sparse, indexed, interleaved and quantised accessors, laid out as glTF 2.0 says."""

import base64
import json

import numpy as np
import pytest
from support import random_scene

from tilesplat import FormatError, edit

from .files import assert_same_splats

SCENE = random_scene(12, degree=0)
CODES = {"int8": 5120, "uint8": 5121, "int16": 5122, "uint16": 5123, "uint32": 5125}
KHR = "KHR_gaussian_splatting"


class Gltf:
    def __init__(self, scene=SCENE):
        self.binary, self.views, self.accessors = b"", [], []
        self.attributes = {
            "POSITION": self.accessor(scene.means),
            f"{KHR}:ROTATION": self.accessor(scene.quats[:, [1, 2, 3, 0]]),
            f"{KHR}:SCALE": self.accessor(scene.scales),
            f"{KHR}:OPACITY": self.accessor(scene.opacities),
            f"{KHR}:SH_DEGREE_0_COEF_0": self.accessor(scene.sh[:, 0]),
        }
        self.primitives = [{"mode": 0, "attributes": self.attributes, "extensions": {KHR: {}}}]

    def view(self, array, **more):
        """Both the view and what refers to it have an offset."""
        data = b"\xff" * 4 + array.tobytes()
        self.views.append({"buffer": 0, "byteOffset": len(self.binary), "byteLength": len(data)})
        self.views[-1] |= more
        self.binary += data + bytes(-len(data) % 4)
        return {"bufferView": len(self.views) - 1, "byteOffset": 4}

    def accessor(self, array, **more):
        kind = "SCALAR" if array.ndim == 1 else f"VEC{array.shape[1]}"
        code = CODES.get(array.dtype.name, 5126)
        entry = {"componentType": code, "type": kind, "count": len(array)}
        self.accessors.append(entry | self.view(array) | more)
        return len(self.accessors) - 1

    def patch(self, index, places, values):
        indices = self.view(places) | {"componentType": CODES[places.dtype.name]}
        sparse = {"count": len(places), "indices": indices, "values": self.view(values)}
        self.accessors[index]["sparse"] = sparse

    def bytes(self):
        uri = "data:application/octet-stream;base64," + base64.b64encode(self.binary).decode()
        data = {"asset": {"version": "2.0"}, "extensionsUsed": [KHR], "nodes": [{"mesh": 0}]}
        data |= {"meshes": [{"primitives": self.primitives}], "accessors": self.accessors}
        data |= {"bufferViews": self.views, "buffers": [{"byteLength": len(self.binary)}]}
        data["buffers"][0]["uri"] = uri
        return json.dumps(data, indent=1).encode()


@pytest.mark.parametrize("kind", ["u1", "<u2", "<u4"])
def test_sparse_values_replace_stored_ones_or_zeros(load_bytes, kind):
    file, places = Gltf(), np.array([1, 4, 11], kind)
    means, opacities = SCENE.means.copy(), np.zeros(12, "f4")
    means[places], opacities[places] = 7 * np.eye(3), (0.2, 0.4, 0.6)
    file.patch(0, places, means[places])
    del file.accessors[3]["bufferView"], file.accessors[3]["byteOffset"]
    file.patch(3, places, opacities[places])
    assert_same_splats(load_bytes(file.bytes()), SCENE.replace(means=means, opacities=opacities))


def test_sparse_values_are_normalised_like_the_rest(load_bytes):
    file = Gltf()
    index = file.accessor(np.full(12, 51, "u1"), normalized=True)
    file.attributes[f"{KHR}:OPACITY"] = index
    file.patch(index, np.array([2], "u1"), np.array([255], "u1"))
    np.testing.assert_allclose(load_bytes(file.bytes()).opacities[:4], (0.2, 0.2, 1, 0.2))


def test_interleaved_and_quantised_attributes(load_bytes):
    file, rows = Gltf(), np.zeros(12, [("mean", "<f4", 3), ("quat", "<i2", 4)])
    rows["mean"], rows["quat"] = SCENE.means, (0, -32768, 0, 0)
    shared = file.view(rows, byteStride=20)
    file.accessors[0] |= shared
    file.accessors[1] |= shared | {"byteOffset": 16, "componentType": 5122, "normalized": True}
    scene = load_bytes(file.bytes())
    np.testing.assert_array_equal(scene.means, SCENE.means)
    np.testing.assert_array_equal(scene.quats, [(0, 0, -1, 0)] * 12)


@pytest.mark.parametrize("kind", ["u1", "<u2", "<u4"])
def test_indexed_primitives_share_their_attributes(load_bytes, kind):
    file, picks = Gltf(), ([9, 2, 2, 0], [11, 5])
    indices = [file.accessor(np.array(each, kind)) for each in picks]
    file.primitives = [file.primitives[0] | {"indices": index} for index in indices]
    assert_same_splats(load_bytes(file.bytes()), edit.select(SCENE, np.concatenate(picks)))


@pytest.mark.parametrize("bad", [np.array([12], "u1"), np.array([-1], "i1")])
@pytest.mark.parametrize("sparse", [False, True])
def test_an_index_outside_the_splats_is_refused(load_bytes, bad, sparse):
    file = Gltf()
    if sparse:
        file.patch(0, bad, SCENE.means[:1])
    else:
        file.primitives[0]["indices"] = file.accessor(bad)
    with pytest.raises(FormatError, match="indices must be unsigned, and below 12"):
        load_bytes(file.bytes())
