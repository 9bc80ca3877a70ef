"""A Zarr store, which holds either one array or an AnnData."""

from pathlib import Path

ENDINGS = (".zarr",)


def is_store(path: Path) -> bool:
    return path.suffix.lower() in ENDINGS and path.is_dir()


def is_array(path: Path) -> bool:
    return is_store(path) and not (path / "obs").exists()


def files_in(store: Path) -> list[Path]:
    return [file for file in store.rglob("*") if file.is_file()]
