"""What an image's own files set for Open MPI."""

from __future__ import annotations

from hpc_hook.job.container import Container

_PREFIXES = ("/usr/local", "/opt/hpcx/ompi", "/opt/amazon/openmpi", "/opt/conda")
_FILE = "openmpi-mca-params.conf"
_MOST_FOLDERS = 16


def in_image(container: Container, *names: str) -> bytes | None:
    """The value, without spaces, from the first file that sets one of these parameters."""
    image, env = container.image(), container.env
    on_path = [folder[:-4] for folder in env.get("PATH", "").split(":") if folder.endswith("/bin")]
    prefixes = dict.fromkeys([*_PREFIXES, env.get("OPAL_PREFIX", ""), *on_path[:_MOST_FOLDERS]])
    files = [f"/etc/openmpi/{_FILE}", *(f"{prefix}/etc/{_FILE}" for prefix in prefixes)]
    wanted = {name.encode() for name in names}
    for path in (*files, f"{env.get('HOME', '/root')}/.openmpi/mca-params.conf"):
        try:
            data = image.read(path, 1 << 16, head=True) if image else None
        except OSError:
            continue
        pairs = (line.partition(b"#")[0].partition(b"=") for line in (data or b"").splitlines())
        if values := [b"".join(value.split()) for key, _, value in pairs if key.strip() in wanted]:
            return values[-1]
    return None
