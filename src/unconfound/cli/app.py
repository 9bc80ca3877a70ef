"""The application on which the commands register, and the running of one command line."""

import shlex
from collections.abc import Sequence
from contextvars import ContextVar

from cyclopts import App, Group, Parameter

from unconfound.cli.flags import MAIN
from unconfound.findings import shown_once

app = App(
    name="unconfound",
    help="Find the clusters in a table while ignoring a column that you name.",
    help_format="plaintext",
    default_parameter=Parameter(negative=(), json_list=False),
    group_arguments=Group("Input", sort_key=0),
    group_parameters=MAIN,
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)

typed: ContextVar[str] = ContextVar("the command line")


@shown_once()
def execute(arguments: Sequence[str]) -> None:
    typed.set(shlex.join(["unconfound", *arguments]))
    if not any("://" in each for each in arguments):
        app(arguments, exit_on_error=False, print_error=False)
        return
    from unconfound.cli.addresses import run_with_addresses

    command, bound, _ = app.parse_args(arguments, exit_on_error=False, print_error=False)
    run_with_addresses(command, bound)
