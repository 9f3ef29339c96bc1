import pytest

import tilesplat


@pytest.fixture
def load_bytes(tmp_path):
    def load(data, name="scene.bin"):
        (tmp_path / name).write_bytes(data)
        return tilesplat.load(tmp_path / name)

    return load


@pytest.fixture
def saved_bytes(tmp_path):
    def save(scene, ending, **options):
        tilesplat.save(scene, tmp_path / f"saved{ending}", **options)
        return (tmp_path / f"saved{ending}").read_bytes()

    return save
