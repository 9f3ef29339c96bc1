"""Lists of devices, as users write them."""

from collections.abc import Sequence
from contextlib import suppress

from tilesplat.core.errors import (
    DeviceError,
    InputError,
    LimitError,
    MissingExtraError,
    import_extra,
)

Devices = str | Sequence[str]
MAX_DEVICES = 64


def device_names(devices: Devices) -> list[str]:
    """The names in a list, or between commas."""
    listed = devices if isinstance(devices, list | tuple) else str(devices).split(",")
    names = [str(name).strip() for name in listed]
    if not names or not all(names) or ("all" in names and len(names) > 1):
        raise InputError(f"expected all, or devices such as cuda:0,cuda:1; got {devices!r}")
    if len(names) > MAX_DEVICES:
        raise LimitError(f"that is {len(names)} devices; the limit is {MAX_DEVICES}")
    return names


def local_devices(devices: Devices) -> list[str]:
    """With "all" spelt out. If no GPU can be used it comes to "auto", which says why."""
    names = device_names(devices)
    return names if names != ["all"] else _usable_gpus() or ["auto"]


def _usable_gpus() -> list[str]:
    try:
        driver = import_extra("tilesplat.cuda.driver", "cuda", "rendering on a GPU")
    except MissingExtraError:
        return []
    usable = []
    for index in range(MAX_DEVICES):
        with suppress(DeviceError):  # One that is too old does not hide those after it.
            driver.open_gpu(index)
            usable.append(f"cuda:{index}")
    return usable
