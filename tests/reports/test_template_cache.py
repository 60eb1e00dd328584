import shutil
import tempfile

import pytest
from jinja2 import DictLoader, Environment

from reports.template_cache import create_bytecode_cache


@pytest.fixture(autouse=True)
def temporary_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def render_source(source, cache, **options):
    environment = Environment(loader=DictLoader({"page": source}), bytecode_cache=cache, **options)
    return environment.get_template("page").render(x="<")


def test_second_environment_does_not_compile(monkeypatch):
    render_source("{{ x }}", create_bytecode_cache(b""))
    monkeypatch.setattr(Environment, "compile", None)
    assert render_source("{{ x }}", create_bytecode_cache(b"")) == "<"


def test_changed_source_or_configuration_is_compiled_again():
    assert render_source("{{ x }}", create_bytecode_cache(b"")) == "<"
    assert render_source("{{ x }}!", create_bytecode_cache(b"")) == "<!"
    assert render_source("{{ x }}!", create_bytecode_cache(b"autoescape"), autoescape=True) == "&lt;!"


def test_truncated_or_deleted_cache_does_not_fail_rendering(tmp_path):
    cache = create_bytecode_cache(b"")
    render_source("{{ x }}", cache)
    [path] = tmp_path.rglob("*.cache")
    path.write_bytes(path.read_bytes()[:30])
    assert render_source("{{ x }}", cache) == "<"
    shutil.rmtree(path.parent)
    assert render_source("{{ x }}", cache) == "<"
