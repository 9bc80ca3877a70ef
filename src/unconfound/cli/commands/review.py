"""The command that opens a page for reviewing a result."""

from pathlib import Path

from unconfound.cli import summary, terminal
from unconfound.cli.app import app, typed
from unconfound.cli.flags import PLAIN, FittedId, Input, Reading, ViewFiles


@app.command(sort_key=25)
def review(
    result: Path,
    input: Input,
    /,
    *more: Path,
    out: Path | None = None,
    answers: Path | None = None,
    id: FittedId = None,
    view: ViewFiles = None,
    port: int = 0,
    no_browser: bool = False,
    overwrite: bool = False,
    reading: Reading = PLAIN,
) -> None:
    """Name a few rows in your browser, and turn a result's clusters into the classes that you mean.

    Parameters
    ----------
    result
        A result folder, or its model.safetensors. It stays as it is.
    input
        The file that was clustered.
    more
        Further files, whose rows follow, as for the fit.
    out
        The folder that "Finish" writes the new result to. Defaults to RESULT-reviewed.
    answers
        The file that keeps each answer, and that a later run goes on from. Defaults to RESULT-answers.jsonl.
    port
        The port to listen on, for this computer only. With 0, any free one.
    no_browser
        Print the page's address, and do not open it.
    overwrite
        Replace an earlier result in the --out folder.
    """
    import webbrowser
    from threading import Thread

    from unconfound.io.assembly import Columns
    from unconfound.workflow.outputs import RunOptions
    from unconfound.workflow.review import beside, reviewing

    out = out or beside(result, "reviewed")
    answers = answers or beside(result, "answers.jsonl")
    columns = Columns(id=id, views=view or [], metadata=reading.metadata, more_inputs=more)
    options = RunOptions(overwrite, command=typed.get())
    with reviewing(result, input, reading.options(), columns, answers, out, options, port) as server:
        terminal.tell(f"Review at {server.address}\nEach answer is kept in {answers}. Ctrl+C stops.")
        if not no_browser:
            Thread(target=webbrowser.open, args=[server.address], daemon=True).start()  # some browsers do not return
        assessment = server.run()
    if assessment is None:
        terminal.tell("Stopped. The same command goes on from here.")
    else:
        terminal.tell(
            f"{summary.of_audit(assessment)}\nWrote labels.csv, report.html and the rest of the result in {out}"
        )
