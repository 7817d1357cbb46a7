import subprocess
import sys

import pytest
from PIL import Image

import pgcore as pg
from pgcore import cli


def test_compare_writes_the_curves_and_the_gait(tmp_path, capsys):
    out = tmp_path / "new" / "folder"
    assert cli.main(["compare", "--out", str(out), "--animate"]) == 0
    header, *rows = (out / "curves.csv").read_text().splitlines()
    assert header == "method,trial,episodes,return"
    assert len(rows) == 10 * (51 + 101 + 101 + 51 + 301)
    with Image.open(out / "curves.png") as curves, Image.open(out / "gait.gif") as gait:
        assert curves.width > 600
        assert gait.n_frames == 50
    assert "Episodic natural actor-critic" in capsys.readouterr().out


@pytest.mark.parametrize("name", pg.tasks.__all__)
def test_every_ready_task_has_a_study(tmp_path, name):
    options = ["--task", name, "--trials=2", "--episodes=200", "--out", str(tmp_path)]
    assert cli.main(["compare", *options]) == 0
    assert "Policy gradient theorem,1,0," in (tmp_path / "curves.csv").read_text()


@pytest.mark.parametrize("option", ["--links=4", "--sigma=1", "--animate"])
def test_options_of_other_tasks_are_refused(tmp_path, capsys, option):
    assert cli.main(["compare", "--task=catch", option, "--out", str(tmp_path)]) == 1
    assert option[:7] in capsys.readouterr().err


def test_info():
    text = subprocess.check_output([sys.executable, "-m", "pgcore", "info"], text=True)
    assert text.startswith(f"pgcore {pg.__version__}\nbuild: ")
    assert "\ncores: " in text


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("trials", "0"),
        ("trials", "ten"),
        ("episodes", "5"),
        ("episodes", str(10**15)),
        ("links", "99"),
        ("sigma", "-1"),
        ("sigma", "0"),
        ("sigma", "nan"),
        ("seed", "-1"),
        ("workers", "0"),
    ],
)
def test_bad_options_get_one_line(tmp_path, capsys, option, value):
    with pytest.raises(SystemExit) as stop:
        sys.exit(cli.main(["compare", "--out", str(tmp_path), f"--{option}={value}"]))
    (line,) = capsys.readouterr().err.splitlines()
    assert stop.value.code
    assert option in line


@pytest.mark.parametrize("out", ["file", "file/folder", "taken"])
def test_an_unwritable_folder_is_found_before_computing(tmp_path, capsys, monkeypatch, out):
    (tmp_path / "file").touch()
    (tmp_path / "taken" / "curves.png").mkdir(parents=True)
    monkeypatch.setattr(cli, "compare", lambda *_, **__: pytest.fail("it computed"))
    assert cli.main(["compare", "--out", str(tmp_path / out)]) == 1
    assert "cannot write to --out" in capsys.readouterr().err
