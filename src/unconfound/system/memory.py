"""Refusing a job that cannot fit, before it starts."""

import psutil

from unconfound.errors import InputError


def require_memory(needed: int, job: str, remedy: str) -> None:
    """`needed` is in bytes."""
    free = psutil.virtual_memory().available
    if needed > free:
        raise InputError(
            f"{job} needs about {needed / 2**30:,.1f} GiB of memory, and {free / 2**30:,.1f} is free. {remedy}"
        )
