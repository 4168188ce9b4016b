from pathlib import Path
from pkgutil import resolve_name

import covey.controllers
from covey.embedded.controllers import CONTROLLERS, create_controllers
from covey.reconcile.context import Context


def test_every_controller_folder_is_listed():
    folders = {path.parent.name for path in Path(covey.controllers.__path__[0]).glob("*/controller.py")}
    listed = {path.split(".")[2] for path in CONTROLLERS if path.startswith("covey.controllers.")}
    assert listed == folders - {"common"}


async def test_controllers_are_constructed_in_the_listed_order(client):
    controllers = create_controllers(Context(client), ca_pem="a certificate", address="127.1.2.3")
    paths = [
        getattr(each, "class_path", f"{type(each).__module__}.{type(each).__name__}") for each in controllers
    ]
    assert paths == list(CONTROLLERS)
    assert all(map(resolve_name, paths))
