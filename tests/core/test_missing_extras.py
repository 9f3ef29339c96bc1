"""What a user is told when an extra is not installed."""

import importlib.metadata
import shlex
import subprocess
import sys
import tomllib

import pytest
from support import ROOT

from tilesplat.core import errors

EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


@pytest.fixture(autouse=True)
def installed(monkeypatch, tmp_path):
    """The metadata of today's pyproject.toml. That of an editable install may be older."""
    rows = [f"Requires-Dist: {line}; extra == '{name}'" for name in EXTRAS for line in EXTRAS[name]]
    (tmp_path / "METADATA").write_text("\n".join(["Name: tilesplat", *rows]))
    found = [importlib.metadata.PathDistribution(tmp_path)]
    monkeypatch.setattr(importlib.metadata, "distributions", lambda name: found)


def command_for(extra):
    with pytest.raises(errors.MissingExtraError, match=f"needs the '{extra}' extra") as caught:
        errors.import_extra("no_such_module", extra, "this")
    return shlex.split(str(caught.value).split(" run ", 1)[1])


@pytest.mark.parametrize("extra", sorted(set(EXTRAS) - {"test"}))
def test_the_command_names_the_extras_packages(extra):
    command = command_for(extra)
    named = command[command.index("install") + 1 :]
    named = named[2:] if named[0] == "-p" else named
    assert named == EXTRAS[extra]


@pytest.mark.parametrize(
    ("has_pip", "start"),
    [
        (True, ["/my env/python", "-m", "pip", "install"]),
        (False, ["uv", "pip", "install", "-p", "/my env/python"]),
    ],
)
def test_the_command_installs_into_the_running_python(monkeypatch, has_pip, start):
    monkeypatch.setattr(sys, "executable", "/my env/python")
    monkeypatch.setattr(errors, "find_spec", lambda name: has_pip)
    assert command_for("exr")[:-1] == start


def test_source_that_was_never_installed_points_to_the_checkout(monkeypatch):
    monkeypatch.setattr(importlib.metadata, "distributions", lambda name: [])
    assert command_for("exr")[-1] == ".[exr]"


@pytest.mark.parametrize("module", ["autograd", "compat.gsplat", "compat.inria"])
def test_modules_that_need_torch_say_so(module):
    code = f"import sys; sys.modules['torch'] = None; import tilesplat.{module}"
    remarks = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "needs the 'torch' extra" in remarks.splitlines()[-1]
