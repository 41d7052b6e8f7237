import csv
import json
import signal
import subprocess
import sys

import numpy as np
import pytest

from annotator import api
from annotator.bundled import SHIPPED_MODEL
from annotator.cli.app import run, with_command


@pytest.fixture
def annotator(capsys):
    """Runs a command, checks its exit status, and returns what it printed."""

    def command(*arguments, status=0):
        with pytest.raises(SystemExit) as ended:
            run([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert ended.value.code == status, printed.err
        return printed

    return command


def rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("", "open"),
        ("my/set --device cpu", "open my/set --device cpu"),
        ("--project p set", "open --project p set"),
        ("info set", "info set"),
        ("--help", "--help"),
        ("audti set", "audti set"),
    ],
)
def test_a_data_set_alone_opens_the_window(typed, meant):
    assert with_command(typed.split()) == meant.split()


@pytest.mark.parametrize(
    "arguments", [["--help"], ["audit", "--help"], ["info", "{set}"], ["export", "{set}", "{out}"]]
)
def test_light_commands_import_nothing_heavy(crowd_folder, tmp_path, arguments):
    arguments = [argument.format(set=crowd_folder, out=tmp_path / "out") for argument in arguments]
    command = [sys.executable, "-X", "importtime", "-m", "annotator", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip().split(".")[0] for line in imports.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "sklearn", "PySide6", *(["numpy"] if "--help" in arguments else [])}


def test_version_names_the_device(annotator):
    version, device = annotator("--version").out.splitlines()
    assert version == "annotator 0.1.0"
    assert "torch" in device


def test_info_counts_and_lists_problems_and_writes_nothing(annotator, crowd_folder):
    points = sum(len(np.loadtxt(crowd_folder / f"crowd_{number}.txt")) for number in (1, 2, 3))
    (crowd_folder / "crowd_4.txt").write_text("1 2\n3 nan\n")
    (crowd_folder / "crowd_3.jpg").write_text("no picture")
    found = json.loads(annotator("info", crowd_folder, "--json").out)
    assert (found["format"], found["images"], found["points"]) == ("xy", 4, points)
    assert sorted(problem.split(":")[0] for problem in found["problems"]) == ["crowd_3.jpg", "crowd_4.txt"]
    assert "384×288" in annotator("info", crowd_folder).out
    assert not (crowd_folder / ".annotator").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("info {set}/nowhere", "nowhere"),
        ("audit {set} --model {set}/crowd_1.jpg", "crowd_1.jpg"),
        ("audit {set} --model {set}/gone.safetensors", "gone.safetensors"),
        ("audit {set} --out {set}", "is a folder"),
        ("audit {set} --out {set}/crowd_1.txt", "part of the data set"),
        ("count {set} --out {set}/crowd_1.txt/counts.csv", "cannot be written"),
        ("audit {set} --project {set}/crowd_1.txt", "crowd_1.txt"),
        ("train {set} --minutes 1 --steps 5", "not both"),
        ("train {set} --minutes 0", "above zero"),
    ],
)
def test_bad_input_gives_one_message(annotator, crowd_folder, arguments, message):
    printed = annotator(*(argument.format(set=crowd_folder) for argument in arguments.split()), status=2)
    assert message in printed.err
    assert len(printed.err.splitlines()) == 1


@pytest.mark.parametrize("command", ["audit", "train"])
def test_a_folder_with_no_labels_is_said_to_have_none(annotator, crowd_folder, command):
    for path in crowd_folder.glob("*.txt"):
        path.unlink()
    assert "no image has labels" in annotator(command, crowd_folder, status=2).err


@pytest.mark.parametrize("finder", ["critic", "density"])
def test_audit_writes_findings_surest_first_and_goes_on_past_broken_files(annotator, crowd_folder, tmp_path, finder):
    xy = np.loadtxt(crowd_folder / "crowd_1.txt")
    np.savetxt(crowd_folder / "=1.txt", [*xy, xy[7]], fmt="%.2f")
    (crowd_folder / "crowd_1.txt").unlink()
    (crowd_folder / "crowd_1.jpg").rename(crowd_folder / "=1.jpg")
    (crowd_folder / "crowd_2.jpg").write_bytes((crowd_folder / "crowd_2.jpg").read_bytes()[:3000])
    printed = annotator("audit", crowd_folder, "--out", tmp_path / "f.csv", "--finder", finder)
    assert "Audited 3 images" in printed.out
    assert "crowd_2.jpg" in printed.err
    found = rows(tmp_path / "f.csv")
    assert ",".join(found[0]) == "image,kind,x,y,confidence,fix_x,fix_y,label,gamma,reason"
    confidences = [float(row["confidence"]) for row in found]
    assert confidences == sorted(confidences, reverse=True)
    assert ["'=1.jpg", "duplicate", *map(str, xy[7])] in [list(row.values())[:4] for row in found]


def test_count_does_not_look_at_the_labels(annotator, crowd_folder, tmp_path):
    printed = annotator("count", crowd_folder, "--out", tmp_path / "with.csv").out
    labelled = rows(tmp_path / "with.csv")
    error = np.mean([abs(float(row["count"]) - int(row["labelled"])) for row in labelled])
    assert float(printed.split("MAE ")[1].split(",")[0]) == pytest.approx(error, abs=0.02)
    for path in crowd_folder.glob("*.txt"):
        path.unlink()
    assert "MAE" not in annotator("count", crowd_folder, "--out", tmp_path / "without.csv").out
    assert rows(tmp_path / "without.csv") == [{"image": row["image"], "count": row["count"]} for row in labelled]


def test_train_with_out_leaves_the_active_model_and_runs_beside_a_window(annotator, crowd_folder, tmp_path):
    out = tmp_path / "new.safetensors"
    with api.Workspace.open(crowd_folder) as window:
        annotator("train", crowd_folder, "--steps", 1, "--out", out, "--net", "default", "--loss", "noise-aware")
        assert [model.key for model in window.models.all()] == ["shipped"]
    assert out.read_bytes() != SHIPPED_MODEL.read_bytes()
    assert "4 images" in annotator("count", crowd_folder, "--model", out).out


def test_ctrl_c_stops_an_audit_without_a_traceback(annotator, crowd_folder, monkeypatch):
    monkeypatch.setattr(api.Workspace, "check", lambda _: signal.raise_signal(signal.SIGINT))
    assert "Traceback" not in annotator("audit", crowd_folder, status=130).err
