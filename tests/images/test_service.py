from covey.images.service import default_cache


def test_the_cache_follows_xdg(monkeypatch):
    monkeypatch.delenv("COVEY_CACHE")
    monkeypatch.setenv("HOME", "/home/me")
    for xdg, expected in (("/var/me", "/var/me/covey"), ("relative", "/home/me/.cache/covey")):
        monkeypatch.setenv("XDG_CACHE_HOME", xdg)
        assert str(default_cache()) == expected
