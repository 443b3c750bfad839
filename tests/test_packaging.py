import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCES = {"hpo": "hpo", "studies": "hpo/studies", "model/oneshot": "oneshot"}


def test_the_wheel_has_every_source_file_and_no_other(tmp_path):
    """An editable install finds files that a wheel may leave out."""
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    expected = set()
    for folder, place in SOURCES.items():
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__py*"))
        files = filter(Path.is_file, (tmp_path / folder).rglob("*"))
        expected |= {f"{place}/{file.relative_to(tmp_path / folder)}" for file in files}
    build = "from setuptools.build_meta import build_wheel; build_wheel('.')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, capture_output=True, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
