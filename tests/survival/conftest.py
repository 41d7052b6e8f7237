"""What the survival tests share: the small data sets of the workflow tests, and mishaps to put them through."""

import ctypes
import os
import sys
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


@pytest.fixture
def bound_by_permissions():
    """Makes permissions hold for this test even under root, which on Linux gives up its privileges meanwhile."""
    if sys.platform == "win32" or (os.geteuid() == 0 and sys.platform != "linux"):
        pytest.skip("permissions do not bind this user here")
    if os.geteuid():
        yield
        return
    libc, header = ctypes.CDLL(None), (ctypes.c_uint32 * 2)(0x20080522, 0)  # the call's version, and this thread
    before = (ctypes.c_uint32 * 6)()  # effective, permitted and inheritable, twice
    assert libc.capget(header, before) == 0
    assert libc.capset(header, (ctypes.c_uint32 * 6)(0, *before[1:])) == 0
    yield
    assert libc.capset(header, before) == 0
