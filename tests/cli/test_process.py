"""What only shows in a real process."""

import signal
import subprocess
import sys

import pytest

COMMAND = [sys.executable, "-m", "unconfound", "cluster", "in.csv", "--confounder", "batch", "--id", "name"]
COMMAND += ["--clusters", "3", "--out", "out"]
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
def test_a_write_that_the_system_refuses_leaves_nothing(table, tmp_path):
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    done = subprocess.run(COMMAND, cwd=tmp_path, capture_output=True, text=True, preexec_fn=limit)
    assert done.returncode == 1
    assert "No result was written" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]
