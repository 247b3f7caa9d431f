"""enroot's own NVIDIA hook: the line that makes it call us, and whether we can stand in for it."""

from __future__ import annotations

import binascii
import os

from hpc_hook.linux.files import list_optional, read_optional

NAME = "98-nvidia.sh"
CALLED = "/usr/libexec/hpc-hook/enroot-hook"
# Beside enroot's environment file. NVIDIA's hook prefers the launcher's variables to that file's.
NARROWED = ".hpc-hook-gpus"
CALL = (
    f'{CALLED} "$0" && exit 0 || [ $? != 77 ] || exit 1;'
    f' ! read -r NVIDIA_VISIBLE_DEVICES 2>/dev/null <"${{ENROOT_ENVIRON%/*}}/{NARROWED}"'
    " || export NVIDIA_VISIBLE_DEVICES # `hpc-hook uninstall` removes this line."
)
# Checksums of its code in enroot 3.0.0, 3.0.1, 3.2.0 and 4.0.0, the releases that changed it.
_RELEASED = (0xE0E5D55E, 0x96260FAC, 0xC730A274, 0x01BB68A7)
_TOOL = "nvidia-container-cli"


def is_as_released(text: str) -> bool:
    """Whether its code, apart from comments and our line, is what the rule `gpu` does too."""
    lines = (line.strip() for line in text.split("\n"))
    code = "\n".join(line for line in lines if line and not line.startswith(("#", CALLED)))
    return binascii.crc32(os.fsencode(code)) in _RELEASED


def obeys(text: str) -> bool:
    """Whether it calls us first, and we can stand in for it."""
    return f"\n{CALLED}" in text and is_as_released(text)


def injectors(launcher: dict[str, str], stock: str) -> list[str]:
    """The GPU hooks that this start must be left to. `stock` runs only if we let it."""
    site, own = (launcher.get(key) for key in ("ENROOT_SYSCONF_PATH", "ENROOT_CONFIG_PATH"))
    hooks = [
        f"{base}/hooks.d/{name}"
        for base in (site, own)
        if base
        for name in list_optional(f"{base}/hooks.d")
        if "nvidia" in name and name.endswith(".sh")
    ]
    found = []
    for path in dict.fromkeys([stock] * bool(stock) + hooks):
        text = read_optional(path)
        if text is None or not (path == stock or os.access(path, os.X_OK)):
            continue
        is_replaced = is_as_released(text) if path == stock else bool(stock) and obeys(text)
        injects = _TOOL in text or path in (stock, f"{site}/hooks.d/{NAME}")
        if injects and not is_replaced:
            found.append(path)
    return found
