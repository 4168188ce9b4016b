"""Formats `--help` so that usage lines look like those in the manual."""

from typing import Any

from typer.core import TyperArgument

from covey.cli.common.plain_values import PlainCommand


class HelpCommand(PlainCommand):
    """Shows arguments by their plain names, without Typer's braces and Python types."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *map(_name, self._arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[Any]] = {
            "Arguments": [(_name(argument), argument.help) for argument in self._arguments if argument.help],
            "Options": [p.get_help_record(ctx) for p in self.get_params(ctx) if p not in self._arguments],
        }
        for title, rows in sections.items():
            if any(rows):
                with formatter.section(title):
                    formatter.write_dl(list(filter(None, rows)))

    @property
    def _arguments(self) -> list[TyperArgument]:
        return [parameter for parameter in self.params if isinstance(parameter, TyperArgument)]


def _name(argument: TyperArgument) -> str:
    return argument.metavar or str(argument.name).upper()
