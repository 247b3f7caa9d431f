"""Where podman's and CRI-O's hook files go, and what becomes of the site's `hooks_dir`."""

import json
import shutil
from pathlib import Path

import pytest

from hpc_hook.install import crio, podman, podman_conf, podman_hpc
from hpc_hook.install.hook_folders import ADMIN_FOLDER, HOOK_NAME, VENDOR_FOLDER
from hpc_hook.install.podman import PRIVATE_FOLDER
from hpc_hook.install.podman_conf import ROOTLESS
from hpc_hook.install.tree import Tree

CONF = "/etc/containers/containers.conf"
OWN = "/home/job/.config/containers/containers.conf"
# What `hpc-hook install podman` of commit 15172be left in /etc.
FIRST_RELEASE = Path(__file__).with_name("first-release")


def listing(*folders):
    return f"[engine]\nhooks_dir = {json.dumps(folders)}\n"


def hooks_dir(image, release=(4, 3), uid=4321):
    settings = podman_conf.Settings(Tree(str(image.root)))
    settings.release = release
    return settings.hooks_dir(settings.files(uid, {"HOME": "/home/job"}))[0]


def stages(image):
    files = image.root.rglob(HOOK_NAME)
    return {
        f"/{file.parent.relative_to(image.root)}": json.loads(file.read_text())["stages"][0]
        for file in files
    }


def test_the_hook_goes_into_the_admins_folder_and_stays_when_others_join_it(image):
    image.run("install podman")
    image.write(f"{ADMIN_FOLDER}/later.json", "{}")
    assert "already installed" in image.run("install podman")
    assert stages(image) == {ADMIN_FOLDER: "precreate"}
    assert hooks_dir(image) == [VENDOR_FOLDER, ADMIN_FOLDER]


def test_a_site_that_lists_the_admins_folder_gets_no_drop_in(image):
    image.write(CONF, listing(f"{ADMIN_FOLDER}/", "/a"))
    image.write(f"{ADMIN_FOLDER}/awake.json", "{}")
    image.run("install podman")
    assert stages(image) == {ADMIN_FOLDER: "precreate"}
    assert not image.path(podman.DROP_IN).exists()


def test_beside_sleeping_hooks_the_sites_folders_stay_and_none_wakes(image):
    image.write(f"{ADMIN_FOLDER}/asleep.json", "{}")
    image.run("install podman")
    assert hooks_dir(image) == [VENDOR_FOLDER, PRIVATE_FOLDER]
    image.write(CONF, '\ufeff[engine]\r\nhooks_dir = ["/a"]\r\n')
    image.write(f"{CONF}.d/site.conf", listing("/b", "/c"))
    image.write("/b/wanted.json", "{}")
    image.run("install --refresh")
    assert hooks_dir(image) == ["/b", "/c", PRIVATE_FOLDER]


def test_the_hook_makes_way_for_crio_and_its_neighbours_keep_running(image):
    image.run("install podman")
    image.write(f"{ADMIN_FOLDER}/neighbour.json", "{}")
    image.run("install cri-o --wake-hooks")
    assert stages(image) == {ADMIN_FOLDER: "prestart", PRIVATE_FOLDER: "precreate"}
    assert hooks_dir(image) == [VENDOR_FOLDER, ADMIN_FOLDER, PRIVATE_FOLDER]
    image.run("uninstall cri-o")
    image.run("install --refresh")
    assert stages(image) == {ADMIN_FOLDER: "precreate"}


def test_a_crio_without_the_hook_keeps_it_out_of_the_admins_folder_too(image):
    image.write("/usr/bin/crio", "", 0o755)
    image.run("install podman")
    assert stages(image) == {PRIVATE_FOLDER: "precreate"}


@pytest.mark.parametrize("engine", ["podman", "cri-o"])
def test_waking_another_hook_needs_a_flag_once(image, engine):
    image.write(CONF, listing())
    image.write(f"{ADMIN_FOLDER}/asleep.json", "{}")
    assert "asleep.json" in image.run(f"install {engine}", status=2)
    image.run(f"install {engine} --wake-hooks")
    image.run("install --refresh")


def test_an_upgrade_moves_the_file_and_uninstall_then_leaves_nothing(image):
    shutil.copytree(FIRST_RELEASE, image.root, dirs_exist_ok=True)
    image.run("install --refresh")
    assert stages(image) == {ADMIN_FOLDER: "precreate"}
    assert hooks_dir(image) == [VENDOR_FOLDER, ADMIN_FOLDER]
    image.run("uninstall")
    assert [path.name for path in image.path("/etc").rglob("*") if path.is_file()] == ["hostname"]
    assert not image.path("/etc/hpc-hook").exists()


@pytest.mark.parametrize("path", [f"{CONF}.d/zzz.conf", ROOTLESS])
def test_an_upgrade_leaves_the_file_where_a_list_of_the_sites_expects_it(image, path):
    shutil.copytree(FIRST_RELEASE, image.root, dirs_exist_ok=True)
    image.write(path, listing("/a", PRIVATE_FOLDER))
    image.run("install --refresh")
    assert stages(image) == {PRIVATE_FOLDER: "precreate"}


@pytest.mark.parametrize("path", [ROOTLESS, f"{ROOTLESS}.d/a.conf", f"{ROOTLESS}.d/4321/a.conf"])
def test_a_list_for_rootless_users_is_named_whichever_podman_there_is(image, path):
    image.write(path, listing("/a"))
    assert f"{path} sets hooks_dir" in image.run("install podman")
    assert (hooks_dir(image, (5, 6)), hooks_dir(image, (5, 7))) == (
        [VENDOR_FOLDER, ADMIN_FOLDER],
        ["/a"],
    )


def test_each_release_reads_a_users_file_in_its_own_place(image):
    image.write(CONF, listing("/site"))
    image.write(OWN, listing("/own"))
    assert hooks_dir(image, (4, 9), uid=0) == ["/site"]
    assert hooks_dir(image, (5, 0), uid=0) == hooks_dir(image, (6, 0)) == ["/own"]
    image.write(f"{CONF}.d/b.conf", listing("/b"))
    image.write(f"{OWN}.d/a.conf", listing("/a"))
    assert (hooks_dir(image, (5, 8)), hooks_dir(image, (6, 0))) == (["/a"], ["/b"])


def test_podman_hpc_gets_the_hook_in_its_own_folder_unless_crio_reads_that(image):
    image.write("/usr/bin/podman-hpc", "#!/opt/site/bin/python3\n", 0o755)
    assert "installed for podman-hpc." in image.run("install")
    assert stages(image) == {"/opt/site/share/containers/oci/hooks.d": "precreate"}
    image.write(podman_hpc.CONFIG, f'\ufeffhooks_dir: "{VENDOR_FOLDER}/"\r\n')
    image.run("install --refresh")
    assert stages(image) == {VENDOR_FOLDER: "precreate"}
    assert "would stop CRI-O" in image.run("install cri-o", status=2)


@pytest.mark.parametrize("leaving", ["podman", "podman-hpc"])
def test_a_file_that_two_engines_share_stays_for_the_other(image, leaving):
    image.write(podman_hpc.CONFIG, f"hooks_dir: {ADMIN_FOLDER}\n")
    image.run("install podman podman-hpc")
    image.run(f"uninstall {leaving}")
    assert stages(image) == {ADMIN_FOLDER: "precreate"}


def test_crio_gets_a_standard_stage_and_a_drop_in_only_if_it_needs_one(image):
    image.write("/etc/crio/crio.conf", '[crio.runtime]\nhooks_dir = ["/a"]\n')
    image.run("install cri-o")
    assert stages(image) == {ADMIN_FOLDER: "prestart"}
    assert f'["/a", "{ADMIN_FOLDER}"]' in image.read(crio.DROP_IN)
    image.write("/etc/crio/crio.conf", f'[crio.runtime]\nhooks_dir = ["{ADMIN_FOLDER}/"]\n')
    image.run("install cri-o")
    assert not image.path(crio.DROP_IN).exists()
