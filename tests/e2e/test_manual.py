"""The manual names every command and flag, and its links lead somewhere."""

import re

import typer.main

from covey.cli.main import create_app
from tests.support.programs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def commands(group, prefix=""):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


def test_every_command_and_flag_is_in_the_manual():
    page = (ROOT / "docs/commands.md").read_text()
    for name, command in commands(typer.main.get_command(create_app())):
        assert f"`{name}" in page
        flags = (flag for parameter in command.params for flag in parameter.opts if flag.startswith("--"))
        assert [flag for flag in flags if flag not in page] == [], name


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
