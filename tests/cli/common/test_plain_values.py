"""The short cut for flags' values agrees with Typer, and a usual command loads little."""

import subprocess
import sys

import pytest
import typer.main

from covey.cli.common.plain_values import skip_pydantic
from covey.cli.main import create_app

TEXTS = [
    "",
    "3",
    "007",
    "-1",
    "0",
    " 3",
    "1_0",
    "٣",
    "1.5",
    "9" * 5000,
    "json",
    "JSON",
    "90s",
    "-",
    ".",
    "a/../b",
]
TEXTS += [__file__, "é", "caf\udce9", "/proc/sys/vm/drop_caches"]  # not even root may read the last


def parameters(group):
    for command in group.commands.values():
        yield from parameters(command) if hasattr(command, "commands") else command.params


def outcome(parameter, value, context):
    try:
        return repr(parameter.get_runtime_param().coerce(value, param=parameter, ctx=context))
    except typer.BadParameter as error:
        return error.message


def test_every_value_converts_as_typer_converts_it():
    root = typer.main.get_command(create_app())
    context = typer.Context(root)
    every = list(parameters(root))
    assert len(every) > 100
    for parameter in every:
        typers = parameter.get_runtime_param()
        lists = [(), *((text, "x") for text in TEXTS)]
        for value in [None, parameter.default, *(lists if parameter.type_descriptor.is_list else TEXTS)]:
            skip_pydantic([parameter])
            quick = outcome(parameter, value, context)
            parameter._runtime_param = typers
            assert quick == outcome(parameter, value, context), (parameter.name, value)


@pytest.mark.parametrize(
    "arguments",
    [
        ["up", "--offline", "--nodes=2", "-f", "absent.yaml"],
        ["status", "-o", "json"],
        ["image", "load", "absent"],
    ],
)
def test_a_command_imports_neither_pydantic_nor_another_command(arguments, tmp_path, monkeypatch):
    monkeypatch.setenv("COVEY_DIR", str(tmp_path / "cluster"))
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules));"
        "from covey.cli.main import main; main()"
    )
    command = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.stderr.startswith("error: ")
    modules = set(done.stdout.split())
    assert f"covey.cli.{arguments[0]}" in modules
    assert modules.isdisjoint({"pydantic", "covey.cli.fault", "covey.cli.export"})
