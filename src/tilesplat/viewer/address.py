"""Where the viewer listens, and which pages may talk to it."""

import errno
import os
import socket
from typing import NamedTuple
from urllib.parse import urlsplit

from tilesplat.core.errors import InputError

_LOOPBACK = ("127.0.0.1", "localhost", "::1")


class Address(NamedTuple):
    host: str = "127.0.0.1"
    port: int = 8080
    origins: tuple[str, ...] = ()  # URLs of pages that reach the viewer through a proxy

    def check(self) -> None:
        """Refuse an address that cannot be listened on. viser would move to another port."""
        if not self.host:
            raise InputError("the host is empty: give 127.0.0.1, or 0.0.0.0 for every interface")
        if not 0 <= self.port <= 65535:
            raise InputError(f"a port runs from 0 to 65535, not to {self.port}")
        try:
            with socket.socket(socket.AF_INET6 if ":" in self.host else socket.AF_INET) as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
                probe.bind((self.host, self.port))
        except (OSError, TypeError) as error:
            if getattr(error, "errno", None) == errno.EADDRINUSE:
                message = f"port {self.port} is in use: choose another, or 0 for any free port"
                raise InputError(message) from error
            raise InputError(f"cannot listen on {self.host}:{self.port}: {error}") from error

    @property
    def url(self) -> str:
        host = "localhost" if self.host in ("0.0.0.0", "::") else self.host
        return f"http://{f'[{host}]' if ':' in host else host}:{self.port}"

    def admits(self, origin: str | None, host: str) -> bool:
        """Whether to serve a connection with these Origin and Host headers.

        Any site open in the user's browser can try to connect to a local port, under the port's own
        name or, by changing its DNS records, under the site's.
        """
        if origin is None:  # Not a browser.
            return True
        page = urlsplit(origin)
        if any(page[:2] == urlsplit(trusted)[:2] for trusted in self.origins):
            return True
        return page.netloc == host and (self.host not in _LOOPBACK or page.hostname in _LOOPBACK)
