"""Joining a Ray cluster, or starting one that keeps to this machine."""

import logging
import os
import re
import secrets
import signal
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from tilesplat.core.errors import DeviceError, InputError, import_extra

_SPARE_STORE_BYTES = 96 << 20  # Ray's least is 75 MiB.
_CONNECT_SECONDS = 10
_MOST_TEMP_LENGTH = 24  # Ray adds up to 80 bytes for a socket, whose path may have 103 in all.

_LOCAL_ENVIRONMENT = {
    # On any system, this makes the node's address loopback, which every server then binds.
    # Otherwise Ray finds its address by aiming a socket at a public one.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # It copies the working folder, and installs packages.
    "RAY_AUTH_MODE": "token",  # Other users of the machine can reach loopback.
    "RAY_REDIS_ADDRESS": None,
}


@contextmanager
def cluster(address: str, shared_bytes: int = 0) -> Iterator[Any]:
    """The `ray` module, connected. `shared_bytes` is what a local object store must hold."""
    ray = import_extra("ray", "ray", "rendering on Ray")
    if ray.is_initialized():
        if address != "auto":
            raise InputError("this process is already connected to Ray: give auto as the address")
        yield ray
        return
    with ExitStack() as stack:
        if address == "local":
            arguments = _set_up_local(ray, stack, shared_bytes)
        else:
            arguments = {}
            _check_address(address)
        stack.callback(ray.shutdown, wait_for_processes=True)
        with _own_sigterm():
            try:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **arguments)
            except Exception as error:  # Ray has no one type for these.
                raise DeviceError(f"cannot use Ray at {address}: {last_line(error)}") from error
        yield ray


def last_line(error: BaseException) -> str:
    """Ray's messages may hold a whole traceback."""
    return str(error).strip().rpartition("\n")[2] or type(error).__name__


def _set_up_local(ray: Any, stack: ExitStack, shared_bytes: int) -> dict[str, Any]:
    """The arguments of `ray.init`. What is changed in this process, `stack` changes back."""
    from unittest.mock import patch

    stack.callback(_reload_settings, ray)
    stack.enter_context(patch.dict(os.environ, RAY_AUTH_TOKEN=secrets.token_hex(32)))
    for name, value in _LOCAL_ENVIRONMENT.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    _reload_settings(ray)
    for name in ("ENABLE_RAY_CLUSTER", "RAY_ENABLE_UV_RUN_RUNTIME_ENV"):  # read at Ray's import
        stack.enter_context(patch.object(ray._private.ray_constants, name, False))
    # Even with the dashboard and the statistics off, Ray starts the dashboard's process, which
    # asks the metadata addresses of three clouds where it is. No setting prevents that.
    stack.enter_context(patch.object(ray._private.node.Node, "start_api_server"))
    parent = None if len(tempfile.gettempdir()) + 12 <= _MOST_TEMP_LENGTH else "/tmp"
    folder = tempfile.TemporaryDirectory(prefix="ray", dir=parent, ignore_cleanup_errors=True)
    return {
        "include_dashboard": False,
        "object_store_memory": shared_bytes + _SPARE_STORE_BYTES,
        "resources": {"TPU": 0},  # Ray would ask a metadata address about one.
        "_temp_dir": stack.enter_context(folder),
    }


def _reload_settings(ray: Any) -> None:
    """Ray's core keeps what it first found in the environment."""
    ray._raylet.Config.initialize("")
    ray._raylet.AuthenticationTokenLoader.instance().reset_cache()


def _check_address(address: str) -> None:
    """Ray keeps trying a wrong address for minutes."""
    if address == "auto":
        return
    match = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]+)):([0-9]{1,5})", address)
    if match is None or int(match[3]) > 65535:
        raise InputError(f"a Ray address is local, auto or HOST:PORT; got {address!r}")
    try:
        socket.create_connection((match[1] or match[2], int(match[3])), _CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise DeviceError(f"no Ray cluster answers at {address}: {error}") from error


@contextmanager
def _own_sigterm() -> Iterator[None]:
    """Take back the handler that `ray.init` replaces."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if callable(handler) and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)
