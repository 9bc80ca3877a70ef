"""What only shows in a real process."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from unconfound import load

COMMAND = [sys.executable, "-m", "unconfound", "cluster", "in.csv", "--confounder", "batch", "--id", "name"]
COMMAND += ["--clusters", "3", "--out", "out"]
QUICKLY = [*COMMAND, "--method", "kmeans", "--no-report"]
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")


@pytest.mark.parametrize("arguments", [["--help"], ["cluster", "--help"]])
def test_help_imports_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "unconfound", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "Usage" in done.stdout
    assert "cyclopts" in imported
    assert not imported & {"torch", "sklearn", "pandas", "numpy"}


@posix_only
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_nothing(table, tmp_path, stop):
    def hear_ctrl_c():  # a test runner that was started in the background passes on deafness to it
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(COMMAND, cwd=tmp_path, stderr=subprocess.PIPE, text=True, preexec_fn=hear_ctrl_c) as process:
        next(line for line in process.stderr if "is read as" in line)
        process.send_signal(stop)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


@posix_only
def test_a_write_that_the_system_refuses_leaves_only_the_trained_model(table, tmp_path):
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (47_000, 47_000))  # room for the model, but not for the report

    # Under the limit, Python 3.11 would leave cut-off bytecode files that break later imports.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    command = [*COMMAND, "--method", "kmeans"]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, preexec_fn=limit)
    assert done.returncode == 1
    assert "No result was written" in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "out.unfinished.safetensors"]


@posix_only
def test_closed_pipes_lose_no_work(table, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    assert subprocess.run(QUICKLY, cwd=tmp_path, stdout=writer, stderr=writer).returncode == 0
    assert subprocess.run([*COMMAND[:3], "--help"], stdout=writer, stderr=subprocess.PIPE).stderr == b""
    os.close(writer)
    assert (tmp_path / "out/labels.csv").exists()


@posix_only
@pytest.mark.parametrize(
    ("setting", "is_coloured"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)]
)
def test_a_terminal_gets_colour_only_if_it_wants_it(setting, is_coloured):
    screen, terminal = os.openpty()
    plain = {name: value for name, value in os.environ.items() if "COLOR" not in name}
    subprocess.run(COMMAND[:4], stderr=terminal, env=plain | {"TERM": "xterm"} | setting)
    shown = os.read(screen, 10_000)
    os.close(screen), os.close(terminal)
    assert b"Error" in shown
    assert (b"31m" in shown) == is_coloured


def test_of_two_runs_into_one_folder_one_is_refused_and_the_other_is_whole(table, tmp_path):
    runs = [
        subprocess.Popen([*QUICKLY, "--seed", seed], cwd=tmp_path, stderr=subprocess.PIPE, text=True) for seed in "01"
    ]
    messages, codes = [run.communicate()[1] for run in runs], [run.returncode for run in runs]
    assert sorted(codes) == [0, 2]
    assert "already holds" in messages[codes.index(2)]
    record = json.loads((tmp_path / "out/audit.json").read_text())
    assert record["run"]["settings"]["random_state"] == load(tmp_path / "out").random_state == codes.index(0)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "out"]


@pytest.mark.skipif(not hasattr(os, "setresuid"), reason="needs to change its user")
@pytest.mark.parametrize("mode", [0o555, 0o000])
def test_a_read_only_or_closed_folder_is_refused_before_any_work(run, table, mode):
    run("cluster in.csv --confounder batch -k 0 --out out", 2)  # imports what another user may not read
    user = os.getuid()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(mode)
        os.setresuid(user or 65_534, user or 65_534, user)  # root may write anywhere
        try:
            told = run(f"cluster in.csv --confounder batch -k 3 --out {folder}/out", 2).err
        finally:
            os.setresuid(user, user, user)
    assert f"Nothing can be written in {folder}" in told
    assert "Read " not in told
