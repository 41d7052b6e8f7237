import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGING = Path(__file__).parents[2] / "packaging"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux needs system libraries")


@pytest.fixture
def commands(monkeypatch):
    """The commands that would have run."""
    ran = []
    monkeypatch.syspath_prepend(PACKAGING)
    monkeypatch.setattr(subprocess, "run", lambda line, **_: ran.append(line) or subprocess.CompletedProcess(line, 0))
    return ran


@pytest.fixture
def debian_without_cursor(commands, monkeypatch):
    module = importlib.import_module("system_packages")
    monkeypatch.setattr(module, "loads", lambda library: "cursor" not in library)
    monkeypatch.setattr("shutil.which", lambda name: name == "apt-get")
    return module


@linux_only
def test_root_gets_just_the_missing_library_installed(debian_without_cursor, commands, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    debian_without_cursor.provide_qt_libraries(on_screen=False)
    assert commands == []
    debian_without_cursor.provide_qt_libraries(on_screen=True)
    assert commands[-1] == ["apt-get", "install", "-y", "--no-install-recommends", "libxcb-cursor0"]


@linux_only
def test_other_users_are_told_the_exact_command(debian_without_cursor, commands, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    with pytest.raises(SystemExit, match=r"sudo apt-get update && sudo apt-get install .* libxcb-cursor0"):
        debian_without_cursor.provide_qt_libraries(on_screen=True)
    assert commands == []


def test_dependencies_are_installed_again_only_when_pyproject_changes(commands, monkeypatch, tmp_path):
    launch = importlib.import_module("launch")
    for name, value in {"ROOT": tmp_path, "STAMP": tmp_path / "stamp", "PYTHON": sys.executable}.items():
        monkeypatch.setattr(launch, name, value)
    installs = []
    for text in ("one", "one", "two"):
        (tmp_path / "pyproject.toml").write_text(text)
        launch.install()
        installs.append(sum("install" in command for command in commands))
    assert installs == [1, 1, 2]
