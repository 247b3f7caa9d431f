"""Pulling, importing and unpacking an image."""

from hpc_hook.diagnosis.errno_text import MISSING, NO_SPACE, REFUSED
from hpc_hook.diagnosis.signature import GENERAL, LAST_RESORT, LIKELY, WARNING, Clue, Signature

_FULL = f"{{{NO_SPACE}|disk quota exceeded}}"
_NO_WAY = (
    "{dial tcp|x509: certificate|tls: failed to verify|TLS handshake timeout|proxyconnect tcp"
    "|server gave HTTP response to HTTPS client|request canceled while waiting for connection}"
)
# curl and tar fail in the same words in a job's own script.
_IMPORTING = Clue(
    "Querying registry for permission grant",
    "failed to import docker image",
    "pyxis: importing docker image",
    "[INFO] {Extracting image|Fetching image|Creating squashfs|Extracting squashfs}",
    "failed to create container filesystem",
)

_PULLING = Clue(
    "{registry-1.docker.io|index.docker.io|auth.docker.io|https://nvcr.io|https://ghcr.io}",
    "{https://quay.io|Trying to pull|Unable to find image|Error response from daemon}",
    "{Copying blob|Pulling fs layer|Converting OCI blobs|While making image|error pulling image}",
)

_ENROOT = [
    Signature(
        "enroot-import-failed",
        "failed to create {|opaque }ovlfs whiteout",
        "enroot-{aufs2ovlfs|mksquashovlfs}: {failed to|command not found|permission denied}",
    ),
    Signature(
        "enroot-import-failed",
        "Could not {process JSON input|parse authentication realm|retrieve digest from}",
        "Unsupported authentication method",
        weight=LIKELY,
    ),
    Signature(
        "enroot-import-failed",
        "failed to import docker image",
        "pyxis: importer * failed with exit code",
        weight=LAST_RESORT,
    ),
    Signature(
        "enroot-import-failed registry-unreachable",
        "[ERROR] URL http**returned error code: {400|500|502|503|504}",
        weight=LIKELY,
    ),
    Signature(
        "registry-denied image-not-found enroot-import-failed",
        "returned error code: {401|403|429}",
        beside=Clue("[ERROR] URL http"),
    ),
    Signature(
        "image-not-found enroot-import-failed",
        "[ERROR] URL http**returned error code: 404",
        "[ERROR] Invalid image reference:",
    ),
    Signature(
        "registry-unreachable enroot-import-failed",
        "curl: ({5|6|7|28|35|56|60|77}) {Could|Failed|Connection|SSL|OpenSSL|Recv|error|Operation"
        "|TLS connect|gnutls|Received HTTP|Resolving|server certificate}",
        "curl: ({18|52|92}) {transfer closed|Empty reply|HTTP/2 stream}",
        "CONNECT tunnel failed",
        "The requested URL returned error: {500|502|503|504}",
        weight=LIKELY,
        beside=_IMPORTING,
    ),
    Signature(
        "registry-denied image-not-found enroot-import-failed",
        "The requested URL returned error: {401|403|429}",
        weight=LIKELY,
        beside=_IMPORTING,
    ),
    Signature(
        "image-not-found enroot-import-failed",
        "The requested URL returned error: 404",
        weight=LIKELY,
        beside=_IMPORTING,
    ),
    Signature(
        "image-storage-full enroot-import-failed",
        f"Cannot {{write|mkdir|open}}: {_FULL}",
        f"failed because {_FULL}",
        "curl: (23) Fail{ed|ure} writing",
        weight=LIKELY + 10,
        beside=_IMPORTING,
    ),
    Signature(
        "enroot-import-failed",
        f"Cannot {{mknod|open|mkdir|hard link to *|create symlink to *}}: {REFUSED}",
        "parallel: This job failed",
        weight=LIKELY - 15,
        beside=_IMPORTING,
    ),
    Signature(
        "image-not-found",
        "[ERROR] No such file or directory: *{.sqsh|.squashfs|/enroot}",
        "does not exist, and --container-image is not set",
        weight=LIKELY,
    ),
    # pyxis takes a file's name for a registry's unless it begins with / or ./
    Signature(
        "image-not-found enroot-import-failed",
        "importing docker image: *.sqsh",
        weight=LIKELY,
        beside=Clue("failed to import docker image"),
    ),
    Signature(
        "image-damaged",
        "[ERROR] Invalid image format:",
        "Can't find a {|valid }SQUASHFS superblock",
        "Filesystem uses * compression, this is unsupported",
        "Squashfs image uses * compression, this version supports only",
        "image format not recognized",
        "Something went wrong trying to read the squashfs image",
        "failed to mount squashfs filesystem",
        "bad superblock for squashfs image",
        "contains a bad superblock (corrupted image",
        "no descriptor found for reference",
        "{SQUASHFS error:|FATAL ERROR: read_block|read_filesystem_tables:}",
        "{[ERROR] Checksum validation failed|filesystem layer verification failed}",
        "archive/tar: invalid tar header",
        "processing tar file(*): {unexpected EOF|not a directory|invalid}",
        "{SIF|SIF image} {|file}is corrupted",
        weight=LIKELY,
    ),
]

_OTHERS = [
    Signature(
        "image-not-found",
        ": image not known",
        "Error response from daemon: No such image:",
        "manifest unknown",
        "did not resolve to an alias and no unqualified-search registries",
        "short-name resolution enforced but cannot prompt",
        "invalid reference format",
        "remote has no library client",
        "{manifest for|Error response from daemon: manifest for} * not found",
        "repository name must be lowercase",
        "name unknown: {repo|The repo}",
        "image does not exist in the library",
        "failed to resolve reference**: not found",
        "ERROR : Image path * doesn't exist",
        f"could not open image *: failed to retrieve path for *: lstat *: {MISSING}",
        weight=LIKELY,
    ),
    Signature(
        "registry-denied image-not-found",
        "pull access denied",
        "requested access to the resource is denied",
        "unauthorized: {authentication required|incorrect username}",
        "unable to retrieve auth token: invalid username/password",
        "toomanyrequests:",
        "no basic auth credentials",
        "error from registry: {unauthorized|denied}",
        "reached your {|unauthenticated }pull rate limit",
        "Source image rejected",
        "{failed to authorize: failed to fetch|unauthorized: access to the requested resource}",
        "Error response from daemon: {unauthorized|denied}",
        weight=LIKELY,
    ),
    Signature(
        "registry-unreachable",
        f"pinging {{container|docker}} registry **{_NO_WAY}",
        f"Error response from daemon: {{Get|Head}} http**{_NO_WAY}",
        f"failed to {{do request|resolve reference}}**{_NO_WAY}",
        weight=LIKELY,
    ),
    Signature(
        "registry-unreachable",
        "x509: certificate",
        "{TLS handshake timeout|proxyconnect tcp|Client.Timeout exceeded|: i/o timeout}",
        "server gave HTTP response to HTTPS client",
        "{connect: connection refused|connect: network is unreachable|connect: no route to host}",
        ":443: connection",
        ": no such host",
        ": Bad Gateway",
        "Service Unavailable",
        "server misbehaving",
        ": Proxy Authentication Required",
        weight=GENERAL,
        beside=_PULLING,
    ),
    Signature(
        "image-storage-full",
        _FULL,
        weight=GENERAL,
        beside=_PULLING,
    ),
    Signature(
        "registry-denied image-not-found",
        ": unauthorized",
        "401 Unauthorized",
        "403 Forbidden",
        "denied: requested",
        "Access Denied",
        "429 Too Many Requests",
        weight=GENERAL,
        beside=_PULLING,
    ),
    Signature(
        "image-wrong-architecture",
        "no matching manifest for linux/",
        "no image found in {manifest list|image index} for architecture",
        "the image's architecture (*) could not run on the host",
        "image targets *, cannot run on",
        "no match for platform in manifest",
    ),
    Signature(
        "image-wrong-architecture",
        "does not match the {detected host|expected} platform",
        weight=WARNING,
    ),
    Signature(
        "image-storage-full",
        f"{{failed to register layer|processing tar file|storing blob to file}}**{_FULL}",
        f"{{failed to extract layer|while unpacking|error unpacking rootfs}}**{_FULL}",
        f"{{writing blob:|while creating squashfs|while building SIF from layers}}**{_FULL}",
    ),
    Signature(
        "image-storage-full",
        f"{{/var/lib/docker/|/containers/storage/|/var/lib/containerd/}}*: {_FULL}",
        f"{{/.apptainer/cache|/.singularity/cache|/build-temp-|/bundle-temp-}}**{_FULL}",
        f"{{While performing build|While making image from|conveyor failed to get}}**{_FULL}",
        f"{{ApplyLayer exit status|error extracting layer|failed to copy: write}}**{_FULL}",
        f"{{Write failed because|Write on output file failed because}} {_FULL}",
        "[ERROR] Not enough space left in",
        weight=LIKELY + 15,
    ),
    Signature(
        "image-storage-unsuitable",
        "is not supported over {nfs|lustre|gpfs|overlayfs|zfs|ecryptfs|aufs|extfs|xfs|network}",
        "backing file system is unsupported for this graph driver",
        "kernel does not support overlay fs",
        "{: lsetxattr /|lsetxattr(label=}**operation not supported",
        f"{{error unpacking rootfs|error extracting layer}}**{{{REFUSED}|operation not supported}}",
        "upper fs does not support {tmpfile|xattr|RENAME_WHITEOUT}",
        "filesystem on * not supported as upperdir",
        "processing tar file(lchown *: value too large for defined data type",
        "{processing tar file|ApplyLayer exit status}**lsetxattr *: operation not supported",
        "{processing tar file|ApplyLayer exit status}**{lchown|open} /*: " + REFUSED,
        weight=LIKELY,
    ),
    Signature(
        "image-storage-unsuitable", "Network file system detected as backing store", weight=WARNING
    ),
]

SIGNATURES = [*_ENROOT, *_OTHERS]

CLUES: list[Clue] = []
