"""A command whose inputs or results are at addresses such as s3://bucket/key."""

import shutil
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from inspect import BoundArguments
from pathlib import Path
from typing import Any

from unconfound.cli import terminal
from unconfound.errors import InputError, StorageError
from unconfound.findings import notice
from unconfound.io import remote, results, stores

_MODELS = ("model", "like")  # of a result folder, these need only the one file
_FILES_WRITTEN = ("out", "embedding", "explain", "report", "annotated", "corrected", "sql", "text")
_FOLDERS_WRITTEN = {"cluster": results.NAMES, "cut": results.NAMES, "audit": results.AUDIT_FILES}
_ONLY_LOCAL = {"name": "result", "compare": "out", "demo": "out"}  # they change a folder bit by bit


def run_with_addresses(command: Callable[..., Any], bound: BoundArguments) -> None:
    try:
        _run(command, bound)
    except Exception as error:
        if stores.is_a_clients(error):
            raise StorageError(f"The store failed ({error}). {stores.REMEDY}") from error
        raise


def _run(command: Callable[..., Any], bound: BoundArguments) -> None:
    with ExitStack() as stack:
        transfers = _Transfers(command.__name__, bound.arguments, stack)
        for name, value in bound.arguments.items():
            bound.arguments[name] = transfers.local(name, value)
        stack.enter_context(terminal.showing(transfers.shown))
        command(*bound.args, **bound.kwargs)
        transfers.send()


class _Transfers:
    def __init__(self, command: str, arguments: dict[str, Any], stack: ExitStack) -> None:
        self.command = command
        self.stack = stack
        self.overwrite = bool(arguments.get("overwrite"))
        self.has_several_inputs = bool(arguments.get("more"))
        self.shown: dict[str, str] = {}  # for each local copy, its address
        self.uploads: list[remote.Upload] = []
        self.addresses: set[str] = set()

    def local(self, name: str, value: Any) -> Any:
        """What the command is given in place of this argument."""
        if name == "more":
            return tuple(self.local("input", each) for each in value)
        if name == "reading":
            return replace(value, metadata=self.local("metadata", value.metadata))
        if not isinstance(value, Path) or (address := stores.address_of(value)) is None:
            return value
        if _ONLY_LOCAL.get(self.command) == name:
            raise InputError(f"`unconfound {self.command}` needs a local folder, not {address}. Copy it afterwards.")
        if name in _FILES_WRITTEN and str(address) in self.addresses:
            raise InputError(f"{address} is given twice, and would be lost. Choose another name for what is written.")
        if name != "like":  # a result may replace the one that it follows
            self.addresses.add(str(address))
        return self._to_send(name, address) if name in _FILES_WRITTEN else self._to_read(name, address)

    def _to_read(self, name: str, address: Any) -> Any:
        with stores.failing_to(f"read {address}"):
            if name == "input" and not self.has_several_inputs and remote.can_be_read_in_place(address):
                return address
            if name in _MODELS and address.is_dir():
                address /= results.MODEL
        copy = self.stack.enter_context(stores.local_copy(address))
        self.shown[str(copy)] = str(address)
        return copy

    def _to_send(self, name: str, address: Any) -> Path:
        upload = remote.Upload.to(
            address, _FOLDERS_WRITTEN.get(self.command) if name == "out" else None, self.overwrite
        )
        if lost := self.addresses & {str(address / each) for each in upload.names or []}:
            raise InputError(f"{min(lost)} is an input of this run, and would be lost. Choose another --out.")
        self.stack.enter_context(upload.expected())
        self.uploads.append(upload)
        self.shown[str(upload.local)] = str(address)
        return upload.local

    def send(self) -> None:
        """All are sent before any appears, and if one cannot appear, none stays."""
        try:
            for upload in self.uploads:
                upload.send()
            with ExitStack() as publishing:
                for upload in self.uploads:
                    publishing.enter_context(upload.published(self.overwrite))
        except BaseException:
            self.shown.clear()
            for upload in self.uploads:
                if upload.local.exists():
                    notice(f"What could not be sent to {upload.address} is kept in {upload.local}.")
            raise
        for upload in self.uploads:
            shutil.rmtree(upload.home, ignore_errors=True)
