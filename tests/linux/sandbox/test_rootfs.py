import pytest

from covey.linux.sandbox.rootfs import Bind, RootFs


@pytest.mark.parametrize(
    ("link", "resolved"),
    [("/etc", "/etc/x"), ("../../../../etc", "/etc/x"), ("../data/up", "/x"), ("b", "/a/b/x")],
)
def test_links_are_followed_inside_the_root_and_its_volumes(tmp_path, link, resolved):
    for directory in ("image/a", "volume"):
        (tmp_path / directory).mkdir(parents=True)
    (tmp_path / "image/a/link").symlink_to(link)
    (tmp_path / "volume/up").symlink_to("..")
    root = RootFs(Bind(str(tmp_path / "image")))
    root.mount("/data", Bind(str(tmp_path / "volume")))
    assert root.resolve("/a/link/x") == resolved


def test_an_images_link_never_reads_or_writes_the_hosts_files(tmp_path):
    for directory in ("image", "host"):
        (tmp_path / directory).mkdir()
    (tmp_path / "host/passwd").write_text("the host's")
    (tmp_path / "image/etc").symlink_to(tmp_path / "host")
    (tmp_path / "image/loop").symlink_to("loop")
    root = RootFs(Bind(str(tmp_path / "image")))
    assert root.read_text("/etc/passwd") == root.read_text("/loop") == ""
    root.make_directory("/etc/new")
    assert [path.name for path in (tmp_path / "host").iterdir()] == ["passwd"]
