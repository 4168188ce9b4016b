"""Rules are found by the names of folders and files, so a misspelt name must fail here."""

import subprocess
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import pytest

from covey.api import kinds
from covey.api.kinds import loader
from covey.api.resources import BUILT_IN, LWS_KINDS, PODS
from covey.api.schema import definitions
from covey.apiserver.registry.scale import SCALE

ROOT = Path(kinds.__file__).parent
FOLDERS = sorted(path.parent.name for path in ROOT.glob("*/__init__.py"))
RESOURCES = {resource.kind.lower(): resource for resource in (*BUILT_IN, *LWS_KINDS, SCALE)}
LOADERS = {"validation": loader.validation_of, "strategy": loader.strategy_of, "columns": loader.columns_of}


@pytest.mark.parametrize("folder", FOLDERS)
def test_every_rule_in_a_folder_is_found(folder):
    resource = RESOURCES[folder]
    for path in (ROOT / folder).glob("[a-z]*.py"):
        module = import_module(f"{kinds.__name__}.{folder}.{path.stem}")
        for name, load in LOADERS.items():
            if path.stem == name or hasattr(module, name.upper()):
                assert load(resource) is getattr(module, name.upper())
        for name, set_defaults in getattr(module, "DEFAULTS", {}).items():
            assert f"io.k8s.{name}" in definitions()
            assert loader.defaults_of(f"io.k8s.{name}") is set_defaults


def test_a_custom_kind_does_not_get_the_rules_of_a_built_in_kind_of_its_name():
    custom = replace(PODS, group="example.com", custom={"name": "v1"})
    assert loader.validation_of(custom) == loader.Validation()
    assert loader.strategy_of(custom) == loader.Strategy()


def test_importing_the_server_imports_no_validation_defaults_or_columns():
    code = "import sys, covey.apiserver.local_client; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    loaded = {name.rpartition(".")[2] for name in modules if name.startswith(kinds.__name__)}
    assert "loader" in loaded
    assert not loaded & {"validation", "defaults", "columns"}
