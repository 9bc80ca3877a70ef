"""The commands, whose docstrings are the help pages. Importing a module registers its commands on the app."""

from unconfound.cli.app import app, execute
from unconfound.cli.commands import cluster, demo, evaluate, predict, present, questions, review  # noqa: F401

__all__ = ["app", "execute"]
