"""The manual's links, examples, and references to source files and definitions."""

import re
import shlex
from pathlib import Path

import pytest
import typer.main

from airwarden.config.settings import parse_settings
from cli.main import app

CHECKOUT = Path(__file__).parents[1]
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]
SOURCE_PATH = r"(?:airwarden|benchmarks|cli|deployments|flows|reports|research|storage|tasks|tests)/[\w/]+\.\w+"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_referenced_source_files_exist(page):
    paths = re.findall(rf"(?:`|\.\./)({SOURCE_PATH})", page.read_text("utf-8"))
    assert [path for path in paths if not (CHECKOUT / path).exists()] == []


def test_architecture_page_refers_to_existing_definitions():
    references = re.findall(rf"`(\w+)` in `({SOURCE_PATH})`", (CHECKOUT / "docs/architecture.md").read_text("utf-8"))
    assert references
    for name, path in references:
        assert re.search(rf"^(def|class) {name}\b", (CHECKOUT / path).read_text("utf-8"), re.MULTILINE), (name, path)


def list_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def read_prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def list_anchors(page):
    headings = re.findall(r"^#+ (.+)", read_prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, CHECKOUT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_resolve(page):
    broken_links = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", read_prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken_links.append(link)
    assert broken_links == []


def test_readme_links_to_every_page():
    readme, *pages = PAGES
    assert [page.name for page in pages if f"(docs/{page.name}" not in readme.read_text("utf-8")] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_example_commands_have_valid_options(page):
    for line in re.findall(r"^(?:\w+=\S+ )?airwarden (.+)", "".join(list_code_blocks(page, "sh")), re.MULTILINE):
        arguments = shlex.split(line.partition(" && ")[0], comments=True)
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[arguments.pop(0)]
        command.make_context("airwarden", arguments)  # parses without running, and raises on a usage error


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_example_settings_are_valid(page):
    for block in list_code_blocks(page, "toml"):
        if not block.startswith("# templates/"):
            parse_settings(f'name = "Example"\ntimezone = "Europe/Berlin"\n{block}')
