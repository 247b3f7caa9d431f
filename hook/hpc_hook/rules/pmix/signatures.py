"""Start-up under PMIx and PMI: Open MPI, MPICH, Intel MPI, libpmix and Slurm's plugin."""

from hpc_hook.diagnosis.errno_text import MISSING, REFUSED
from hpc_hook.diagnosis.ordinary import CRASHES, RANK_DIED
from hpc_hook.diagnosis.signature import HINT, LAST_RESORT, LIKELY, WARNING, Clue, Signature

PMIX_ERROR = "PMIX ERROR: {|PMIX_ERR_|PMIX_}"
_NO_LOCK = "{gds_ds12|gds_ds21}_{lock_pthread|lock_fcntl|lock}.c at line"

SIGNATURES = [
    Signature(
        "pmix-uid-mismatch",
        f"{PMIX_ERROR}{{INVALID-CREDENTIAL|INVALID_CRED}}",
        "psec: socket cred contains invalid {uid|gid}",
        "validation of client connection failed",
    ),
    Signature(
        "pmix-server-unreachable pmix-uid-mismatch",
        "OPAL ERROR: Unreachable in file *{client|pmix}",
        "PMIx_Init {failed|returned}{|:| for the following reason:} {-25|PMIX_ERR_UNREACH|UNREACH}",
        "{init pmix|pmix init} failed --> Returned value Unreachable",
        weight=LIKELY,
        aftermath=True,
    ),
    Signature(
        "pmix-server-unreachable pmix-version-mismatch pmix-uid-mismatch",
        "appears to have been direct launched using",
        "OMPI was not built with SLURM's PMI support",
        "{pmix2x|pmix3x|pmix4x|ext1x|ext2x|ext3x|ext4x}_client.c at line",
        "ptl_base_connect.c at line",
        "No PMIx server was reachable",
        "PMI2_Init failed to {intialize|initialize}",
        "PMIx_Init failed for the following reason",
        "PMIX_Init returned -",
        "PMII_singinit: execv failed",
        "ompi_mpi_init: ompi_rte_init failed",
        "{PMI_Init|PMI2_Init|PMI2_Job_GetId|PMI_KVS_Get|PMI_KVS_Put|PMI_Get_appnum} returned",
        "mpi/pmi2: {invalid PMI1 init command|request not begin with|value not properly}",
        "PMI is not initialized",
        "unsupported PMI version PMIx",
        "getting local rank failed",
        "{local peers|node rank} --> Returned Not found",
        "{ptl_base_connect|ptl:base:connect}~{failed|timeout}",
        weight=LIKELY - 5,
        aftermath=True,
    ),
    Signature(
        "pmix-server-unreachable pmix-uid-mismatch",
        f"{PMIX_ERROR}{{UNREACH|PMIX TEMPORARILY UNAVAILABLE}}",
        weight=LIKELY,
        aftermath=True,
        # The server says this of every rank that has gone.
        unless=Clue("UNREACHABLE in file *server/pmix_server.c"),
    ),
    # Intel MPI then runs each rank as a job of its own.
    Signature("pmix-server-unreachable", "MPI startup(): PMI server not found", weight=WARNING),
    # Under srun, Open MPI often ends with no more than this.
    Signature(
        "pmix-server-unreachable pmix-uid-mismatch",
        "Local abort before MPI_INIT completed",
        weight=LAST_RESORT,
        beside=Clue("srun: error:"),
        unless=Clue(
            *CRASHES,
            "PML add procs failed",
            "mca_pml_base_open() failed",
            "unable to reach each other",
            "function was called {before|after} MPI_",
        ),
    ),
    # PMIx goes on with another component after these two, and the job usually passes.
    Signature("pmix-gds-shared-memory", _NO_LOCK, weight=WARNING),
    Signature("pmix-psec-munge-missing", "Framework: psec", "Component: munge", weight=WARNING),
    Signature(
        "pmix-psec-munge-missing",
        "pmix_psec_base_{open|select} failed",
        "munge failed to {create|unmunge} credential",
        "{psec_munge.c|psec_base_select.c} at line",
        "unable to open mca_psec_munge",
        certain=False,
    ),
    Signature(
        "pmix-gds-shared-memory",
        "{gds_dstore|dstore_base|dstore_segment|pmix_esh}.c at line",
        "{gds_shmem|gds_shmem2}{|_fetch|_store|_utils}.c at line",
        "{pmix_shmem|pshmem_mmap}.c at line",
        "{gds_ds12|gds_ds21}_base.c at line",
        "Framework: gds",
        "pmix_gds_base_{open|select} failed",
        "gds/shmem{|2} component attempted to attach",
        certain=False,
    ),
    Signature(
        "pmix-gds-shared-memory pmix-version-mismatch",
        f"{PMIX_ERROR}{{OUT_OF_RESOURCE|OUT-OF-RESOURCE}} in file *pmix_client.c",
        "pmix_gds_shmem{|2}_fetch",
        weight=LIKELY,
    ),
    Signature("pmix-version-mismatch pmix-gds-shared-memory", "PACK-PMIX-VALUE: UNSUPPORTED TYPE"),
    Signature(
        "pmix-version-mismatch pmix-gds-shared-memory",
        f"{PMIX_ERROR}{{UNPACK-|UNPACK_|PACK-MISMATCH|PACK_MISMATCH|UNKNOWN-DATA-TYPE}}",
        "bfrop_base_unpack.c at line",
        "incorrect PMIx library version loaded",
        weight=LIKELY,
    ),
    Signature(
        "pmix-version-mismatch pmix-server-unreachable",
        "--> Returned (null) (-43)",
        "mpir_localproc.c at line #: node_id",
        weight=LIKELY,
    ),
    Signature(
        "pmix-appdir-unusable",
        "determining whether or not /*spmix_appdir",
        "{Directory:|Cannot create directory|not enough space for|Name of file:} /*spmix_appdir",
        f"spmix_appdir_*: {{{MISSING}|permission denied|read-only file system}}",
        f"spmix_appdir_* Error: {REFUSED}",
        certain=False,
    ),
    Signature(
        "pmix-appdir-unusable",
        "WARNING: opal_path_df failure",
        "{stat|stat of|stat() path=} /{tmp|var/tmp}/spmix_appdir",
        weight=WARNING,
    ),
    Signature(
        "shared-pids-without-cgroup",
        "rootless container with no cgroup and no private pid namespace",
        weight=WARNING,
    ),
    Signature(
        "pmi2-descriptor-missing pmix-server-unreachable",
        # fd=-1 is another matter: the rank was given no descriptor at all.
        "{PMIU_write|PMIU_writeline|write_line} error; fd=#**Bad file descriptor",
        "Unable to write to PMI_fd",
        aftermath=True,
    ),
    Signature(
        "slurm-pmix-unusable",
        "can not load PMIx library",
        "Couldn't find the specified plugin name for mpi/pmix",
        "cannot create {mpi |}context for mpi/pmix",
        weight=LIKELY,
    ),
    Signature(
        "mpirun-cannot-reach-nodes wrong-socket-interface",
        "was unable to reliably start one or more daemons",
        "{An ORTE|A PRTE} daemon has unexpectedly failed after launch",
        "{orted|prted|hydra_pmi_proxy|hydra_bstrap_proxy}: {command not found"
        "|No such file or directory}",
        "unable to run bstrap_proxy",
        "{SLURM process starter for OpenMPI|Slurm process starter} was unable to locate",
        "ssh not successful for host",
        weight=LIKELY - 10,
    ),
    Signature("mpirun-needs-ssh", "MCA parameter plm_rsh_agent was set to a path"),
    Signature("mpirun-as-root", "has detected an attempt to run as root"),
    Signature("mpirun-lacks-slots", "not enough slots available in the system"),
    Signature(
        "pmix-server-unreachable pmix-version-mismatch",
        "An error occurred in MPI_Init",
        "Fatal error in {MPI|PMPI|internal}_Init",
        "It looks like {orte_init|MPI_INIT|MPI runtime init|pmix_init} failed",
        weight=LAST_RESORT,
        unless=RANK_DIED,
        aftermath=True,
    ),
    Signature(
        "pmix-version-mismatch pmix-server-unreachable",
        "PMIX ERROR: {PMIX_|ERROR|NOT|BAD|INIT|TIMEOUT|NO-PERM}",
        "{mpi/pmix: ERROR|error: mpi/pmix_v|mpi/pmi2: failed}",
        weight=HINT,
        unless=RANK_DIED,
        aftermath=True,
    ),
    # A node that dies in mid-job gives the same words.
    Signature(
        "mpirun-cannot-reach-nodes wrong-socket-interface",
        "{ORTE|PRTE} has lost communication with",
        weight=HINT,
        unless=RANK_DIED,
        aftermath=True,
    ),
]

CLUES = [
    # The ranks are root in a container that an ordinary user started.
    Clue(
        "--container-remap-root",
        "{podman run --|podman-hpc run|enroot start --root|uid=0(root) gid}",
        "{exec|run|shell} --fakeroot",
        shifts={"pmix-uid-mismatch": 15},
    ),
    # The rank had the server's variables and tried its store, so it is the server that refused.
    Clue(_NO_LOCK, shifts={"pmix-uid-mismatch": 15}),
    Clue("--userns=keep-id", "--no-container-remap-root", shifts={"pmix-uid-mismatch": -30}),
]
