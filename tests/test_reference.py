"""docs/reference.md, with the docstrings that it renders, describes every public name, argument and recipe field."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import unconfound
from unconfound import Auto, metrics
from unconfound.estimator.classes import ESTIMATORS

REFERENCE = (Path(__file__).parents[1] / "docs" / "reference.md").read_text("utf-8")
SECTIONS = dict(re.findall(r"(?ms)^#+ (.*?)\n(.*?)(?=^#|\Z)", REFERENCE))
# For each name that Sphinx renders, its `:members:` option, if it has one.
RENDERED = dict(re.findall(r"\.\. auto\w+:: unconfound\.(\w+).*(\n +:members:.*)?", REFERENCE))


def table_rows(section):
    """The cells of each row that starts with a name, without the backticks around a whole cell."""
    lines = [line for line in section.splitlines() if line.startswith("| `")]
    return [[cell.strip().strip("`") for cell in line.strip("|").split("|")] for line in lines]


def public_members(owner):
    """Our own methods and properties, and not scikit-learn's."""
    members = {}
    for name, member in inspect.getmembers(owner):
        function = member.fget if isinstance(member, property) else member
        home = getattr(function, "__module__", None) or ""
        is_ours = inspect.isroutine(function) and home.startswith("unconfound")
        if is_ours and not name.startswith("_"):
            members[name] = member
    return members


def is_described(name, documented):
    """By an entry such as `a, b : words` in the docstring, or by its name in backticks."""
    text = inspect.getdoc(documented) or ""
    entries = re.findall(r"(?m)^\s*(\w[\w, ]*) : ", text)
    return f"`{name}`" in text or any(name in entry.split(", ") for entry in entries)


def undescribed_arguments(name, function):
    recurring = table_rows(SECTIONS["Arguments that recur"])
    in_the_table = {argument for argument, owners, _ in recurring if name in owners.split("`, `")}
    arguments = set(inspect.signature(function).parameters) - {"self"} - in_the_table
    return [f"{name}({argument})" for argument in sorted(arguments) if not is_described(argument, function)]


def is_rendered(owner_name, member_name):
    """What all estimators share is shown once, for Auto."""
    owner = getattr(unconfound, owner_name)
    if owner in ESTIMATORS.values() and owner is not Auto and hasattr(Auto, member_name):
        return True
    option = RENDERED[owner_name].split()
    is_listed = option == [":members:"] or member_name in (word.rstrip(",") for word in option)
    is_an_attribute = member_name.endswith("_") and is_described(member_name, owner)
    return is_listed or is_an_attribute


@pytest.mark.parametrize("name", unconfound.__all__)
def test_every_public_name_is_rendered(name):
    assert name in RENDERED
    assert getattr(unconfound, name).__doc__


@pytest.mark.parametrize("name", [name for name in unconfound.__all__ if inspect.isclass(getattr(unconfound, name))])
def test_every_member_and_its_arguments_are_described(name):
    missing = []
    for member_name, member in public_members(getattr(unconfound, name)).items():
        if not is_rendered(name, member_name):
            missing.append(member_name)
        if inspect.isroutine(member):
            missing += undescribed_arguments(member_name, member)
    assert not missing


def test_every_argument_of_a_function_or_constructor_is_described():
    exported = [getattr(unconfound, name) for name in unconfound.__all__]
    functions = [*filter(inspect.isfunction, exported), *(getattr(metrics, name) for name in metrics.__all__)]
    callables = [*functions, *ESTIMATORS.values(), unconfound.Inputs]
    assert not [argument for each in callables for argument in undescribed_arguments(each.__name__, each)]


@pytest.mark.parametrize("estimator", ESTIMATORS.values(), ids=lambda estimator: estimator.__name__)
def test_every_recipe_field_is_described_with_its_default(estimator):
    (section,) = [text for title, text in SECTIONS.items() if estimator.__name__ in title.split(" and ")]
    own = {field: ast.literal_eval(default) for field, default, _ in table_rows(section)}
    for others in re.findall(r"(?m)^As above, with these defaults: (.*)", section):
        for field, default in re.findall(r"`(\w+)=(.*?)`", others):
            assert f"| `{field}` |" in REFERENCE.partition(section)[0]
            own[field] = ast.literal_eval(default)
    shared = {field: ast.literal_eval(default) for field, default, _ in table_rows(SECTIONS["Shared fields"])}
    defaults = vars(estimator.__method__.recipe_type())

    documented = {field: default for field, default in shared.items() if field in defaults} | own
    assert documented == defaults
