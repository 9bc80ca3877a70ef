"""The command. Its modules import the heavy libraries inside the commands, so that `--help` is instant."""

import gc
import signal
import sys
from collections.abc import Sequence
from io import TextIOWrapper

from cyclopts import CycloptsError, UnusedCliTokensError

from unconfound.cli import terminal
from unconfound.cli.commands import execute
from unconfound.errors import InputError, StorageError, TrainingError

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130
_OBJECTS_BETWEEN_COLLECTIONS = 50_000  # the libraries' imports make a million that are no garbage


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit code."""
    try:
        with terminal.messages():
            execute(arguments)
    except CycloptsError as error:
        hint = " A flag takes one value: repeat it for more." if isinstance(error, UnusedCliTokensError) else ""
        return _failure(f"{error}{hint} See --help.", BAD_INPUT)
    except InputError as error:
        return _failure(str(error), BAD_INPUT)
    except (TrainingError, StorageError) as error:
        return _failure(str(error), FAILED)
    except OSError as error:
        return _failure(f"{error}. No result was written; check the path, its permissions and free space.", FAILED)
    except MemoryError:
        return _failure("The data does not fit in memory. No result was written; use fewer rows or columns.", FAILED)
    except KeyboardInterrupt:
        return _failure("Interrupted. Nothing was left half-written.", INTERRUPTED)
    return 0


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a polite kill tidies up too
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show is no failure
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    code = run(sys.argv[1:])
    gc.freeze()  # spares the interpreter a last search of them all
    sys.exit(code)


def _failure(message: str, code: int) -> int:
    terminal.say("Error", message, "bold red")
    return code
