"""What the stages of a run find, and the edge that shows each finding once.

A stage calls `notice` or `warn`, and does not know what follows. Its caller can take the findings as values, with
`withheld`. Any that nobody takes reach the edge, a public function or the command, which logs a notice and gives a
warning its class.
"""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from inspect import currentframe

from unconfound.errors import UnconfoundWarning


@dataclass(frozen=True)
class Finding:
    """A warning of some class or, with no class, a notice of what was decided for the user."""

    message: str
    category: type[UnconfoundWarning] | None = None

    def within(self, place: str) -> "Finding":
        """The same finding, said of one file or part."""
        return replace(self, message=f"In {place}: {self.message}")


_receiver: ContextVar[Callable[[Finding], None] | None] = ContextVar("what takes the next finding", default=None)
_shown: ContextVar[list[Finding] | None] = ContextVar("the findings of the run in hand", default=None)


# Control characters but the tab and the line feed, and those that break a line or turn its direction.
_CONTROLS = {
    code: ascii(chr(code))[1:-1] if code > 0xFF else f"\\x{code:02x}"
    for code in (*range(0x09), *range(0x0B, 0x20), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A))
}


def inert(text: str) -> str:
    """Spell out control characters, so that nothing in a user's data can command the terminal."""
    return text.translate(_CONTROLS)


def notice(message: str) -> None:
    """Say what was decided for the user. The command shows it; a program can turn it on."""
    report(Finding(message))


def warn(message: str, category: type[UnconfoundWarning]) -> None:
    report(Finding(message, category))


def report(*findings: Finding) -> None:
    """Hand findings to the caller that withholds them, or else to the edge."""
    for finding in findings:
        (_receiver.get() or _show)(finding)


@contextmanager
def withheld() -> Iterator[list[Finding]]:
    """Collect the findings of the work inside, which are then shown only if the caller reports them."""
    findings: list[Finding] = []
    token = _receiver.set(findings.append)
    try:
        yield findings
    finally:
        _receiver.reset(token)


@contextmanager
def shown_once() -> Iterator[None]:
    """Mark one run, in which a finding that comes again is passed over. A run inside another is part of it."""
    shown = _shown.get()
    token = _shown.set([] if shown is None else shown)
    try:
        yield
    finally:
        _shown.reset(token)


def of_this_run() -> list[Finding]:
    """The findings that have been shown. The list grows until the run ends."""
    shown = _shown.get()
    return [] if shown is None else shown


def warnings_among(findings: list[Finding]) -> list[str]:
    return [finding.message for finding in findings if finding.category is not None]


def _show(finding: Finding) -> None:
    """Log a notice, or raise a warning that points at the first line outside this package."""
    shown = of_this_run()
    if finding in shown:
        return
    shown.append(finding)
    if finding.category is None:
        logging.getLogger("unconfound").info(inert(finding.message))
        return
    frame, depth = currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith(("unconfound.", "contextlib")):
        frame, depth = frame.f_back, depth + 1
    warnings.warn(inert(finding.message), finding.category, stacklevel=depth)
