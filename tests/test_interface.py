"""The public interface, one promise a line in interface.txt. Lines are only ever added."""

import inspect
from dataclasses import fields, is_dataclass
from pathlib import Path

import unconfound
from tests.support import STORED
from unconfound import load, metrics
from unconfound.cli.commands import app


def arguments(name, function):
    yield name
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        if each.name == "self":
            continue
        place = f"at {position}" if each.kind is each.POSITIONAL_OR_KEYWORD else each.kind.description
        yield f"{name}: {each.name} ({place}), {'required' if each.default is each.empty else repr(each.default)}"


def python():
    for name in metrics.__all__:
        yield from arguments(f"metrics.{name}", getattr(metrics, name))
    for name in set(unconfound.__all__) - {"metrics"}:
        value = getattr(unconfound, name)
        if inspect.isfunction(value):
            yield from arguments(name, value)
        elif issubclass(value, Exception):
            yield f"{name} is a {value.__base__.__name__}"
        else:
            if name.endswith("Recipe"):  # their defaults are ours to improve
                yield from (f"{name}: {field.name}" for field in fields(value))
            elif name not in ("Audit", "Contrast"):  # only their functions make these
                yield from arguments(name, value)
            yield from members(name, value)


def members(name, kind):
    own = {key for base in kind.__mro__ if base.__module__.startswith("unconfound") for key in vars(base)}
    for key in own - {field.name for field in (fields(kind) if is_dataclass(kind) else ())}:
        if not key.startswith("_") and not key.endswith("_request"):  # scikit-learn makes those
            member = inspect.unwrap(getattr(kind, key))
            yield from arguments(f"{name}.{key}", member) if callable(member) else [f"{name}.{key}"]


def fitted():
    for model in map(load, STORED.glob("*.safetensors")):
        yield from (f"{type(model).__name__}.{key}" for key in vars(model) if key[0] != "_" and key[-1] == "_")
        if is_dataclass(model.balance_):
            yield from (f"balance_.{key}" for key in vars(model.balance_))


def command():
    for name in (name for name in app if not name.startswith("-")):
        for argument in app[name].assemble_argument_collection(default_parameter=app.default_parameter):
            if not argument.children:
                need = "required" if argument.required else argument.field_info.default
                yield from (f"unconfound {name} {flag}, {need}" for flag in argument.names)


def promises():
    return {*python(), *fitted(), *command()}


def test_nothing_public_went_changed_or_slipped_in():
    pinned, found = set(Path(__file__).with_name("interface.txt").read_text("utf-8").splitlines()), promises()
    # A required argument may gain a default, which breaks no program.
    optional = {line.rpartition(", ")[0] + ", required" for line in found}
    assert not pinned - found - optional, "these would break users' programs"
    assert not found - pinned, "add these to interface.txt if they are meant to stay for good, or make them private"
