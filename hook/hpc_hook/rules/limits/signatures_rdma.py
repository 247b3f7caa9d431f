"""RDMA: libibverbs, and what NCCL, UCX, libfabric and Open MPI say when it fails them."""

from hpc_hook.diagnosis.errno_text import ANY_NO_MEMORY, MISSING, NO_MEMORY, REFUSED
from hpc_hook.diagnosis.ordinary import RANK_DIED
from hpc_hook.diagnosis.signature import HINT, LIKELY, SYMPTOM, WARNING, Clue, Signature

PINNING_CALL = (
    "{ibv_reg_mr(|ibv_reg_mr_|ibv_reg_mr:|ibv_reg_mr failed|ibv_reg_mr err|ibv_exp_reg_mr"
    "|ibv_create_cq|ibv_create_qp|ibv_create_srq|mlx5dv_devx_umem_reg|fi_mr_reg failed"
    "|fi_mr_regattr|Failed to register memory|Failed to create completion queue"
    "|Failed to create QP|mlx5dv_create_cq|mlx5dv_create_qp|Unable to register MR"
    "|failed to create UD QP|failed to create RC QP|tensorpipe/common/ibv.h}"
)
_BARE_PINNING_CALL = "{ibv_reg_mr|ibv_reg_mr_iova2|ibv_create_cq|ibv_create_qp}{|()}"
_OTHER_REASON = "{Bad address|Invalid argument|Operation not supported|Input/output error}"

SIGNATURES = [
    Signature(
        "memlock-too-low",
        f"{PINNING_CALL}**{ANY_NO_MEMORY}",
        "max locked memory {(ulimit -l) to|limit (*) is too low}",
        "libibverbs: Warning: RLIMIT_MEMLOCK is",
        "memlock limits are set too low",
        "Failed to create a completion queue (CQ):** Cannot allocate memory",
        "NCCL WARN NET/OFI **RC: -12",
        "Unable to register memory ** RC: -12",
        "Unable to write to EQ**(-12)",
        f"Libfabric error: (-12) {NO_MEMORY}",
        "Failed to register mr [-12]",
        "DAPL startup: RLIMIT_MEMLOCK too small",
        "OpenFabrics (openib) BTL failed to register memory",
        "failed to initialize while trying to allocate some locked memory",
        certain=False,
    ),
    Signature(
        "memlock-too-low",
        # Old NCCL, MVAPICH and perftest give no reason, and the limit is the usual one.
        f"{_BARE_PINNING_CALL} failed",
        "Couldn't {allocate MR|register MR|create CQ}",
        ".: cannot create cq",
        "Failed to create a completion queue (CQ)",
        "Failed to allocate memory pool (name=*) chunk: Input/output error",
        "failed to register {address|region} ~(host)**Input/output error",
        weight=LIKELY,
        unless=Clue(
            f"failed with error {_OTHER_REASON}",
            "ERRNO: Bad address",
            f"{_BARE_PINNING_CALL} failed~{_OTHER_REASON}",
            f"{_BARE_PINNING_CALL} failed{{|,|:|(|with}} {{errno|error code}}",
        ),
    ),
    Signature(
        "memlock-too-low",
        f"failed an OFI Libfabric library call **{NO_MEMORY}",
        weight=LIKELY,
    ),
    Signature(
        "gpu-memory-not-registrable",
        "{ibv_reg_mr failed|ibv_reg_mr_iova2 failed|ibv_reg_mr(address}**Bad address",
        "Couldn't allocate MR**Bad address",
        weight=LIKELY,
        beside=Clue(
            "allocated GPU buffer address",
            "{[send]|[receive]} via NET/*/GDRDMA",
            "failed to register address * (cuda)",
        ),
    ),
    Signature("memlock-too-low", "memlock (ulimit -l) must be big enough", weight=WARNING),
    Signature(
        "rdma-devices-missing rdma-provider-missing",
        "Call to ibv_open_device failed",
        "NET/IB : Unable to open device",
        "ibv_open_device{|(*)} failed",
        "{unable to get RDMA device list|librdmacm: Fatal: unable to open RDMA device}",
        "Failed to get IB devices list",
        "No {IB|RDMA|InfiniBand} devices found",
        "{Failed to initialize any NET plugin|Error: network IB not found}",
        "ibv_get_device_list{|()} failed",
        "{Did not detect devices|Unable to find the Infiniband/RoCE device}",
        "IB device mlx5_{|bond_}# not found",
        "No available RNIC",
        "can't open UMAD port",
        "ibv_devinfo {|-l|-v}{Failed to open device|0 HCAs found}",
        "Couldn't get context for the device",
        "NET/OFI {OFI |}fi_getinfo() call failed",
        "NET/OFI {Couldn't|Could not} find any optimal provider",
        "NET/OFI {No eligible providers were found|Unable to find a protocol that worked}",
        "fi_getinfo: -61",
        "EFA libfabric provider not detected",
        "NET/OFI {aws-ofi-nccl initialization failed|Failed to initialize * protocol}",
        weight=LIKELY,
    ),
    Signature(
        "rdma-devices-missing",
        f"/dev/infiniband*: {{{MISSING}|operation not permitted|permission denied}}",
        f"rdma_create_event_channel{{|()}} failed: {{no such device|{MISSING}}}",
        f"ibv_open_device(*) failed: {REFUSED}",
        weight=LIKELY + 5,
    ),
    Signature(
        "rdma-devices-missing rdma-provider-missing",
        "NET/OFI Selected Provider is {tcp|sockets}",
        weight=WARNING,
    ),
    Signature(
        "rdma-devices-missing rdma-provider-missing",
        "network {device|devices} mlx**{is|are} not available",
        "UCX WARN {transport|transports} {rc|ud|dc|ib}*{is|are} not available",
        weight=WARNING,
    ),
    Signature(
        "rdma-devices-missing rdma-provider-missing",
        "NET/IB : No device found",
        "Failed to open libibverbs.so",
        weight=SYMPTOM,
        unless=RANK_DIED,
    ),
    Signature(
        "rdma-provider-missing",
        "no userspace device-specific driver found",
        "does not support the kernel ABI of",
        "libibverbs: Warning: couldn't open config directory",
        "libibverbs.so.1: version IBVERBS_PRIVATE",
        "libmlx5.so.1: version MLX5_",
        "{ImportError|loading shared libraries}: {libibverbs|libmlx5|librdmacm}.so.1: cannot open",
        weight=LIKELY + 10,
    ),
    # A provider for an adapter that the node lacks fails to load on healthy nodes too.
    Signature(
        "rdma-provider-missing",
        "couldn't load driver {|lib}{mlx4|mlx5|efa|bnxt_re|irdma}",
        "ERROR: Detected MOFED driver * but this container",
        weight=WARNING,
    ),
    Signature(
        "roce-gid-outside-netns",
        "ibv_modify_qp failed with {error|#} {No such device|No data available"
        "|Network is unreachable|Cannot assign requested address}",
        "RDMA_CM_EVENT_ADDR_ERROR, error: -19",
        "read failed in ncclIbRoceGetVersionNum",
        "ibv_create_ah(**) {|for *}failed: No such device",
        "rdma_resolve_addr{|()}{| failed}: No such device",
        certain=False,
    ),
    Signature(
        "roce-gid-outside-netns",
        "ibv_modify_qp failed",
        "Failed to modify QP {|#} to RTR",
        "failed to modify to RTR: No such device",
        "ibv_query_gid{|_ex} failed",
        "Unable to create ah.",
        "{No suitable GID found|GID is NULL, please check your GID index}",
        weight=LIKELY,
        unless=Clue(
            "ibv_modify_qp failed with * Connection timed out", "status: 110 ibv_modify_qp"
        ),
    ),
    Signature(
        "fabric-provider-unusable rdma-devices-missing",
        "OFI {addrinfo()|fi_getinfo()|getinfo()|endpoint open|fi_open domain|fabric open} failed",
        "PSM3 can't open nic unit",
        "{PSM2 was unable to open an endpoint|PSM was unable to open an endpoint}",
        "{MPIDI_OFI_mpi_init_hook|MPIDI_OFI_init_local|MPIDI_NM_mpi_init_hook}(#)",
        "failed an OFI Libfabric library call",
        "UCX ERROR no {active messages transport to|usable transports/devices}",
        weight=LIKELY - 10,
    ),
    Signature(
        "memlock-too-low",
        "{RLIMIT_MEMLOCK|locked memory limit|memlock limit}",
        "{failed to register|unable to register|could not register} {memory|MR|region}",
        weight=HINT,
        unless=Clue(
            f"{{failed to|unable to|could not}} register {{memory|MR|region}}~{_OTHER_REASON}"
        ),
    ),
    Signature(
        "rdma-devices-missing rdma-provider-missing",
        "{failed to open|unable to open|could not open|couldn't open} {IB|RDMA|verbs"
        "|InfiniBand} device",
        "no active ports found",
        "no OpenFabrics connection schemes",
        "error initializing an OpenFabrics device",
        weight=HINT,
    ),
    Signature(
        "fabric-provider-unusable rdma-devices-missing",
        "NCCL WARN NET/OFI",
        weight=HINT,
    ),
]

CLUES = [
    # NCCL was told to use InfiniBand or sends TCP over it, so it should have found an adapter.
    Clue(
        "NCCL_IB_HCA set to mlx",
        "NCCL_IB_DISABLE set by environment to 0",
        "{NET/Socket : Using [0]|Bootstrap : Using [0]|Bootstrap : Using}ib",
        "Error: network IB not found",
        shifts={"rdma-devices-missing": 25, "rdma-provider-missing": 25},
    ),
    Clue("Failed to open libibverbs.so", shifts={"rdma-provider-missing": 15}),
    Clue(
        "NCCL_IB_DISABLE set by environment to 1",
        "Using network {AWS|Libfabric|OFI|gIB|FasTrak}",
        shifts={"rdma-devices-missing": -25, "rdma-provider-missing": -25},
    ),
    Clue("NET/IB : Using [0]", shifts={"rdma-devices-missing": -30, "rdma-provider-missing": -30}),
]
