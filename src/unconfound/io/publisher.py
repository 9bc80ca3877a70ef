"""The one way in which files are written: checked before any work, staged, and then published together."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from unconfound.errors import InputError
from unconfound.io import atomic, remote, results


@dataclass(frozen=True)
class Stage:
    """Where a run writes its files until they are published."""

    folders: dict[Path, Path]

    @property
    def folder(self) -> Path:
        """The local folder that stands for the result folder."""
        return next(iter(self.folders.values()))

    def __getitem__(self, target: Path) -> Path:
        """The local file that stands for this target."""
        return self.folders[target.parent] / target.name

    def for_parts(self, path: Path) -> Path:
        """Make the folder in which workers write the parts that belong at this staged path."""
        return remote.folder_for_parts(path)


@dataclass(frozen=True)
class Publisher:
    """The files that a run may write. Making one refuses whatever would fail or lose data."""

    targets: Sequence[Path]
    overwrite: bool
    outdated: Collection[str] = ()

    @classmethod
    def of_files(
        cls, targets: Sequence[Path], inputs: Sequence[Path] = (), *, model: Path | None = None, overwrite: bool
    ) -> Self:
        """For files that the user named. `model` is the model file or result folder that the run reads."""
        inputs = [*inputs, *([model, model / results.MODEL] if model else [])]
        if len({target.resolve() for target in targets}) < len(targets):
            raise InputError("Two results are to be written to the same file. Give each its own name.")
        local = [each for each in inputs if isinstance(each, Path) and each.exists()]
        for target in targets:
            if os.access(target, os.F_OK) and any(map(target.samefile, local)):
                raise InputError(
                    f"{target} is an input of this run, and would be lost. Choose another name for what is written."
                )
            atomic.require_writable(target.parent, [target.name], overwrite)
        return cls(targets, overwrite)

    @classmethod
    def of_result(
        cls, folder: Path, names: Collection[str], inputs: Sequence[Path], *, model: Path | None, overwrite: bool
    ) -> Self:
        """For a result folder, in which these names may be written."""
        targets = cls.of_files([folder / name for name in names], inputs, model=model, overwrite=overwrite).targets
        return cls(targets, overwrite, names)

    @property
    def folder(self) -> Path:
        """The folder of the first target."""
        return self.targets[0].parent

    def beside(self, ending: str) -> Path | None:
        """A local path next to the result folder, the same for each run. None where nothing may be written there."""
        path = Path(f"{self.folder.resolve()}.{ending}")
        return path if not path.parent.exists() or os.access(path.parent, os.W_OK) else None

    def working_folder(self) -> AbstractContextManager[Path]:
        """A folder for files that only this run needs. If it is killed, the next run removes them."""
        return atomic.working_folder(self.folder)

    @contextmanager
    def staged(self) -> Iterator[Stage]:
        """Publish what the block writes, if it ends well."""
        with ExitStack() as stack:
            yield Stage(
                {
                    folder: stack.enter_context(atomic.staged(folder, overwrite=self.overwrite, outdated=self.outdated))
                    for folder in dict.fromkeys(target.parent for target in self.targets)
                }
            )
