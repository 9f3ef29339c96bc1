import pytest

from tilesplat.cli.main import run


@pytest.fixture
def tilesplat_command(capsys, monkeypatch, tmp_path):
    """Runs a command in a folder of its own, and returns its status, output and remarks."""
    monkeypatch.chdir(tmp_path)

    def command(line, *more):
        status = run([*line.split(), *map(str, more)])
        return (status, *capsys.readouterr())

    return command
