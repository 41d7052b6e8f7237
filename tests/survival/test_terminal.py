"""A command whose surroundings let it down."""

import os
import subprocess
import sys

import pytest

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it needs X11 or /dev/full")


def annotator(*arguments, stdout=subprocess.PIPE, **variables):
    known = {name: value for name, value in os.environ.items() if "DISPLAY" not in name and name != "QT_QPA_PLATFORM"}
    command = [sys.executable, "-m", "annotator", *arguments]
    return subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, env=known | variables, timeout=120)


@linux_only
def test_the_window_without_a_display_says_so(folder):
    ended = annotator(folder)
    assert ended.returncode == 2
    (message,) = ended.stderr.decode().splitlines()
    assert "there is no display" in message


def test_a_reader_that_has_left_ends_it_quietly(folder):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as pipe:
        ended = annotator("info", folder, stdout=pipe)
    assert ended.returncode != 0
    assert b"Traceback" not in ended.stderr


@linux_only
def test_a_full_disk_under_its_output_gives_one_message(folder):
    with open("/dev/full", "wb") as full:  # noqa: PTH123
        ended = annotator("info", folder, stdout=full, PYTHONUNBUFFERED="")
    assert (ended.returncode, ended.stderr) == (2, b"annotator: No space left on device\n")


def test_a_console_shows_what_it_can_of_a_name(folder):
    (folder / "群衆.txt").write_text("1 2\n", encoding="utf-8")
    ended = annotator("info", folder, PYTHONIOENCODING="cp437")
    assert ended.returncode == 0
    assert rb"\u7fa4\u8846.txt" in ended.stdout


def test_a_full_disk_leaves_the_last_findings_file_whole(command, crowd_folder, full_disk, tmp_path):
    out = tmp_path / "out" / "findings.csv"
    assert command("audit", crowd_folder / "crowd_1.jpg", "--out", out)[0] == 0
    before = out.read_bytes()
    with full_disk(20):
        status, printed = command("audit", crowd_folder / "crowd_1.jpg", "--out", out)
    assert status == 2
    assert "findings.csv: cannot be written" in printed
    assert [path.read_bytes() for path in out.parent.iterdir()] == [before]
