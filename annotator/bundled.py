"""Where the files that ship with the program are: inside the package in a wheel, beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_HOME = _PACKAGE.parent if (_PACKAGE.parent / "pyproject.toml").is_file() else _PACKAGE

RESOURCES = _HOME / "resources"
SHIPPED_MODEL = _HOME / "models" / "default.safetensors"
