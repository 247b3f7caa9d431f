"""Getting an image."""

from hpc_hook.findings import Cause

ENROOT_IMPORT_FAILED = Cause(
    "enroot-import-failed",
    "enroot could not import the image",
    "(user) set ENROOT_TEMP_PATH to a folder on a local disk with room for the image, and run "
    "`enroot import` by hand; (admin) install enroot+caps, whose helpers convert the layers",
)
IMAGE_NOT_FOUND = Cause(
    "image-not-found",
    "there is no image or container of that name where the job runs",
    "(user) check the name and tag; for pyxis give REGISTRY#IMAGE:TAG, or the absolute path of a "
    ".sqsh file that every node can read; podman and Docker need the image on each node",
)
IMAGE_DAMAGED = Cause(
    "image-damaged",
    "the image's file is damaged, or in a format that this node cannot read",
    "(user) delete it and import it again, with the engine that is to run it",
)
IMAGE_STORAGE_FULL = Cause(
    "image-storage-full",
    "there is no room to unpack the image",
    "(user) free space, or name a larger local folder: ENROOT_TEMP_PATH, ENROOT_CACHE_PATH and "
    "ENROOT_DATA_PATH, `podman --root` and TMPDIR, or APPTAINER_TMPDIR and APPTAINER_CACHEDIR",
)
IMAGE_STORAGE_UNSUITABLE = Cause(
    "image-storage-unsuitable",
    "the engine keeps images on a filesystem, such as NFS or Lustre, that cannot hold them",
    "(user) name a local folder, as with `podman --root /var/tmp/$USER`; (admin) set "
    "rootless_storage_path in storage.conf, and install fuse-overlayfs",
)
REGISTRY_DENIED = Cause(
    "registry-denied",
    "the registry refused the image, for lack of a login, for a wrong name or for too many pulls",
    "(user) check the name, and log in: `podman login`, `docker login`, or for enroot the line "
    "`machine HOST login NAME password TOKEN` in ~/.config/enroot/.credentials",
)
REGISTRY_UNREACHABLE = Cause(
    "registry-unreachable",
    "the node cannot reach the registry, or does not trust its certificate",
    "(user) set https_proxy, or fetch the image on a login node and give the job the file; "
    "(admin) add the registry's certificate authority to the node",
)
