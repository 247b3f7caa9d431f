"""Where the library can be preloaded, and what a plan does to get it there."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

import builders as b
from hpc_hook.config import FIX, FULL
from hpc_hook.host import Host
from hpc_hook.preload import LOADED, MAX_LIST
from hpc_hook.preload.goal import merged_list
from hpc_hook.preload.request import Preload
from lab.loaders import FOREIGN, GLIBC, MUSL, NATIVE, make_image


def request(rootfs, *env, level=FIX, **fields):
    spec = b.spec(*env, **{"root": {"path": str(rootfs)}, **fields})
    return Preload(b.container(spec), Host({}), level)


def variables(preload):
    return [edit.variables for edit in preload.edits("why") if edit.kind == "set-env"]


def test_glibc_needs_no_variable(tmp_path):
    preload = request(make_image(tmp_path, GLIBC), "LD_PRELOAD=/own.so")
    assert preload.obstacle is None
    assert [edit.kind for edit in preload.edits("why")] == ["preload"]


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ([], [{"LD_PRELOAD": LOADED}]),
        (["LD_PRELOAD=/a.so /b.so"], [{"LD_PRELOAD": f"/a.so /b.so:{LOADED}"}]),
        ([f"LD_PRELOAD={LOADED}"], []),
    ],
)
def test_musl_gets_the_variable_after_the_users_own_libraries(tmp_path, env, expected):
    assert variables(request(make_image(tmp_path, MUSL), *env)) == expected


def test_under_pyxis_a_tasks_own_variable_is_replaced_only_at_full(tmp_path):
    container = b.enroot_container(pyxis=True)
    container.rootfs = str(make_image(tmp_path, MUSL))
    assert "LD_PRELOAD" in Preload(container, Host({}), FIX).obstacle
    assert variables(Preload(container, Host({}), FULL)) == [{"LD_PRELOAD": LOADED}]
    make_image(tmp_path, GLIBC)
    both = Preload(container, Host({}), FIX)
    assert (both.obstacle, variables(both)) == (None, [])


@pytest.mark.parametrize(
    "files",
    [{}, {GLIBC: FOREIGN}, {GLIBC: b""}, {GLIBC: NATIVE, "/bin/sh": FOREIGN}],
    ids=["static", "foreign-loader", "empty-loader", "foreign-with-native-libraries"],
)
def test_an_image_without_a_native_loader_gets_nothing(tmp_path, files):
    assert "neither glibc nor musl" in request(make_image(tmp_path, files=files)).obstacle


@pytest.mark.parametrize(
    "plant",
    [
        lambda root: os.mkfifo(root / "etc/ld.so.preload"),
        lambda root: (root / "etc/ld.so.preload").mkdir(),
        lambda root: (root / "etc/ld.so.preload").symlink_to("/etc/shadow"),
        lambda root: (root / "etc/ld.so.preload").write_bytes(b"x" * (MAX_LIST + 1)),
        lambda root: (root / ".hpc-hook").symlink_to("/etc"),
        lambda root: ((root / "etc").rmdir(), (root / "etc").symlink_to("../..")),
    ],
    ids=["fifo", "folder", "link", "huge", "linked-folder", "linked-etc"],
)
def test_an_odd_file_in_the_image_is_an_obstacle(tmp_path, plant):
    plant(make_image(tmp_path, GLIBC))
    assert request(tmp_path).obstacle.startswith("the image's /")


def test_no_mount_point_is_made_in_a_volume(tmp_path):
    make_image(tmp_path, GLIBC)
    assert "volume at /etc" in request(tmp_path, mounts=[b.bind("/etc", "/etc")]).obstacle
    assert request(tmp_path, mounts=[b.bind("/own", "/etc/ld.so.preload")]).obstacle is None


def test_the_images_own_list_comes_first():
    own = b"# tuned\n/a.so /b.so\n/c.so"
    assert merged_list(own) == own + f"\n{LOADED}\n".encode()


@given(st.binary())
def test_any_list_ends_with_the_library_once(own):
    merged = merged_list(own)
    assert merged.split(b"\n")[-2:] == [LOADED.encode(), b""]
    assert b"\0" not in merged
    assert merged_list(merged) == merged
