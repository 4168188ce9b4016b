import pytest

from covey.images.service import ImageService


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    """Also keeps the developer's own logins out of every test."""
    monkeypatch.setenv("COVEY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path / "docker"))
    monkeypatch.setattr("covey.images.registry.RETRY_DELAYS", (0, 0, 0))
    return tmp_path / "cache"


@pytest.fixture
def service(cache_directory):
    service = ImageService(cache_directory, offline=True)
    yield service
    service.close()


@pytest.fixture
def ensure(service):
    async def ensure(name, policy="IfNotPresent", secrets=(), on_progress=lambda _: None):
        return await service.ensure(name, policy, secrets, on_progress)

    return ensure
