import threading
import time
from itertools import count, islice
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import random_scene, small_camera

import tilesplat
from tilesplat import DeviceError, InputError, MeshBuffer, Renderer
from tilesplat.farm import RendererPool
from tilesplat.farm.devices import local_devices
from tilesplat.farm.pool import FRAMES_AHEAD

SCENE = random_scene(degree=3)
CAMERAS = list(tilesplat.orbit(small_camera(), (0, 0, 0), (0, -1, 0), 24))


def assert_same_frames(actual, expected):
    for one, other in zip(actual, expected, strict=True):
        assert one.camera is other.camera
        assert one.rgba.tobytes() == other.rgba.tobytes()


def assert_two_share_and_match_one(device):
    takers, both = set(), threading.Event()

    def cameras():
        for camera in CAMERAS:
            takers.add(threading.get_ident())
            if len(takers) == 2:
                both.set()
            yield camera

    with RendererPool(SCENE, f"{device},{device}") as pool:
        stream = pool.stream(cameras())
        first = next(stream)
        assert both.wait(120)  # One alone soon has no room for more frames.
        frames = [first, *stream]
    assert pool.devices == [device, device]
    assert len({frame.rgba.tobytes() for frame in frames}) == len(CAMERAS)
    assert_same_frames(frames, Renderer(SCENE, device).stream(CAMERAS))


def test_two_renderers_on_one_gpu_match_one_bit_for_bit(cuda):
    assert_two_share_and_match_one(f"{cuda}:0")


def test_two_renderers_on_the_cpu_match_one_bit_for_bit():
    assert_two_share_and_match_one("cpu")


class Lagging:
    """Like a GPU's renderer, it takes the next camera before it gives up a frame."""

    def __init__(self, delay):
        self.delay = delay

    def stream(self, cameras, **_):
        held = []
        for camera in cameras:
            time.sleep(self.delay)
            yield from held
            held = [camera]
        yield from held


@given(st.lists(st.sampled_from([0, 1e-4, 1e-3]), min_size=2, max_size=5), st.integers(0, 60))
def test_frames_keep_their_order_and_few_are_held_whatever_the_speeds(delays, total):
    pool = RendererPool(SCENE, "cpu")
    pool.renderers, taken, seen = list(map(Lagging, delays)), [], []
    for frame in pool.stream(taken.append(number) or number for number in range(total)):
        seen.append(frame)
        assert len(taken) - len(seen) <= len(delays) * (FRAMES_AHEAD + 1)
    assert seen == list(range(total))


def test_closing_an_endless_stream_ends_its_threads():
    takers = set()
    endless = (takers.add(threading.current_thread()) or CAMERAS[0] for _ in count())
    stream = RendererPool(SCENE, ["cpu"] * 3).stream(endless)
    assert len(list(islice(stream, 20))) == 20
    stream.close()
    assert takers and not any(thread.is_alive() for thread in takers)


def test_arguments_and_each_cameras_mesh_reach_the_renderers():
    meshes = [
        MeshBuffer(np.full((36, 48, 3), n / 24), np.full((36, 48), 3.0)) if n % 3 else None
        for n in range(24)
    ]
    pool = RendererPool(SCENE, "cpu, cpu", preset="balanced")
    for mesh in (meshes, meshes[1]):
        how = {"mesh": mesh, "background": (0.2, 0.4, 0.6), "dtype": "uint8"}
        expected = Renderer(SCENE, "cpu").stream(CAMERAS, **how)
        assert_same_frames(pool.stream(CAMERAS, **how), expected)
    for wrong in (meshes[1:], [*meshes, None]):
        with pytest.raises(InputError, match="mesh"):
            list(pool.stream(CAMERAS, mesh=wrong))
    with pytest.raises(InputError, match="preset"):
        RendererPool(SCENE, "cpu,cpu", preset="best")


def test_an_error_comes_after_the_frames_before_it():
    def failing():
        yield from CAMERAS[:7]
        raise KeyError("no more")

    pool = RendererPool(SCENE, "cpu,cpu")
    for cameras, error in ((failing(), KeyError), ([*CAMERAS[:7], 5, *CAMERAS], InputError)):
        stream = pool.stream(cameras)
        assert [frame.camera for frame in islice(stream, 7)] == CAMERAS[:7]
        with pytest.raises(error):
            next(stream)
    with pytest.raises(InputError, match="an output"):
        list(pool.stream([], "colour"))


@pytest.mark.parametrize("devices", ["", "cpu,", "all,cpu", "cpu,tpu", [], ["cpu"] * 65])
def test_bad_lists_of_devices_are_refused(devices):
    with pytest.raises(InputError):
        RendererPool(SCENE, devices)


@pytest.mark.parametrize(("usable", "names"), [((0, 2), ["cuda:0", "cuda:2"]), ((), ["auto"])])
def test_all_is_every_gpu_that_can_be_used(monkeypatch, usable, names):
    def open_gpu(index):
        if index not in usable:
            raise DeviceError("too old, or absent")

    monkeypatch.setattr(pytest.importorskip("tilesplat.cuda.driver"), "open_gpu", open_gpu)
    assert local_devices("all") == names


@pytest.mark.parametrize("out", ["a.png", "a.gif --seconds 0.4", "a/ --seconds 0.4"])
def test_the_command_writes_the_same_bytes_on_two_devices(render, contents, out):
    assert render(f"-o one/{out}")[0] == 0
    status, remarks = render(f"-o two/{out} --device cpu,cpu")
    assert status == 0 and "device: cpu, cpu" in remarks
    inner = "a" if Path("one/a").is_dir() else ""
    assert contents(f"one/{inner}") == contents(f"two/{inner}") != {}
