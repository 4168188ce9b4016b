"""Programs and shared files that some tests need."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def program(name):
    """The path of `name`. Without it the test is skipped, or fails under CI."""
    path = shutil.which(name, path=f"{ROOT / '.tools/bin'}:{os.environ.get('PATH', '')}:/usr/sbin:/sbin")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


def public_manifests():
    """Manifests by other authors, kept outside the project. Empty where they are absent."""
    return sorted((ROOT.parent / "shared/manifests").glob("*.yaml"))
