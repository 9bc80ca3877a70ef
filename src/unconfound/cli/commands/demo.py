"""The command that shows the tool at work."""

from pathlib import Path

from unconfound.cli.app import app, execute
from unconfound.errors import InputError
from unconfound.findings import notice


@app.command(sort_key=99)
def demo(*, out: Path = Path("unconfound-demo"), overwrite: bool = False) -> None:
    """Make a table with a strong batch effect, and cluster it.

    Parameters
    ----------
    out
        The folder for the table and the result.
    overwrite
        Replace whatever result is in the folder, even if the demo did not write it.
    """
    from unconfound.cli.demo import KINDS, cells
    from unconfound.io import atomic

    table, text = out / "cells.csv", cells().to_csv(index=False, lineterminator="\n").encode()
    is_own = table.is_file() and table.read_bytes() == text  # its own earlier run may go
    if table.exists() and not is_own:
        raise InputError(f"{table} is not the demo's table, and would be lost. Choose another --out.")
    if not (overwrite or is_own) and out.is_dir() and any(out.iterdir()):
        raise InputError(f"{out} already holds files. Choose another --out, or pass --overwrite.")
    atomic.write(table, text)
    notice(f"Made {table}: four kinds of cell, measured in three batches. Running:")
    arguments = ["cluster", str(table), "--id", "cell", "--confounder", "batch", "--truth", "kind"]
    arguments += ["--clusters", str(len(KINDS)), "--out", str(out), "--overwrite"]
    notice(f"  unconfound {' '.join(arguments)}\n")
    execute(arguments)
