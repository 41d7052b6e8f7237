"""What the survival tests share: the small data sets of the workflow tests, and mishaps to put them through."""

from contextlib import contextmanager

import pytest

from annotator.cli.app import run
from tests.workflows.conftest import finder, folder, reopen, workspace  # noqa: F401


@pytest.fixture
def full_disk(capsys):
    """`with full_disk(size):` no file of this process can be written beyond `size` bytes.

    What is printed meanwhile goes to `capsys`, because pytest otherwise keeps it in a file.
    """
    resource = pytest.importorskip("resource", reason="only POSIX can limit the size of files")

    @contextmanager
    def limited(size=0):
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)

    return limited


@pytest.fixture
def command(capsys):
    """Runs `annotator` in this process. Returns the exit status and all that it printed."""

    def call(*arguments):
        with pytest.raises(SystemExit) as ended:
            run(list(map(str, arguments)))
        return ended.value.code, "".join(capsys.readouterr())

    return call
