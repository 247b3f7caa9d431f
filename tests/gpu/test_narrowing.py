"""A container's GPUs follow its Slurm allocation."""

import pytest

import builders as b
from hpc_hook.engines import oci
from hpc_hook.host import slurm_job as job

ALL = {"NVIDIA_VISIBLE_DEVICES": "all"}
ALL_ENTRY = "NVIDIA_VISIBLE_DEVICES=all"
NODES = [f"/dev/nvidia{index}" for index in range(4)]


def step(gpus, **more):
    return {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_STEP_GPUS": gpus, **more}


def planned(container, gpus=4, **facts):
    host = b.gpu_host(gpus=gpus, facts={f"nvidia.{name}": value for name, value in facts.items()})
    return b.plan_of(container, host, only=["gpu"])


def under_podman(launcher, *env, **facts):
    spec = b.spec("NVIDIA_VISIBLE_DEVICES=all", *env)
    return planned(b.container(spec, launcher, b.ROOTLESS), **facts)


def devices(plan):
    return next((a[9:] for a in plan.edits[-1].data["argv"] if a.startswith("--device=")), "")


def hidden(plan):
    return [edit.destination for edit in plan.edits if edit.kind == "add-mount"]


def test_all_becomes_the_steps_uuids():
    plan = under_podman(step("3,1"))
    assert devices(plan) == plan.edited.env["NVIDIA_VISIBLE_DEVICES"] == "GPU-1,GPU-3"


def test_indices_serve_where_the_driver_gives_no_uuids():
    assert devices(under_podman(step("2"), gpus=0)) == "2"


def test_slurm_counts_in_pci_order_and_not_by_minor_number():
    gpus = [{"node": node, "uuid": f"GPU-{node[-1]}", "model": ""} for node in reversed(NODES)]
    host = b.gpu_host(facts={"nvidia.gpus": gpus})
    plan = b.plan_of(b.enroot_container(ALL, step("0")), host, only=["gpu"])
    assert (devices(plan), sorted(hidden(plan))) == ("GPU-3", NODES[:3])


@pytest.mark.parametrize("listed", ["2", "3,1", "gpu-2", "GPU-1,GPU-3", "00000000:12:00.0"])
def test_a_list_within_the_allocation_stays(listed):
    plan = under_podman(step("1,2,3"), f"NVIDIA_VISIBLE_DEVICES={listed}")
    assert (devices(plan), b.ids(plan)) == (listed, [])


@pytest.mark.parametrize("listed", ["0", "0,1", "GPU-2", "GPU-", "9", "ALL", "0000:10:00.0"])
def test_any_other_list_gets_the_steps_gpus_and_a_warning(listed):
    plan = under_podman(step("1"), f"NVIDIA_VISIBLE_DEVICES={listed}")
    assert devices(plan) == plan.edited.env["NVIDIA_VISIBLE_DEVICES"] == "GPU-1"
    assert [(f.id, f.severity) for f in plan.findings] == [("gpus-narrowed", "warning")]


def test_the_driver_alone_stays_the_driver_alone():
    plan = under_podman(step("1"), "NVIDIA_VISIBLE_DEVICES=none")
    assert (devices(plan), b.ids(plan)) == ("", [])


def test_a_site_can_switch_it_off():
    off = {"gpu": {"follow_allocation": False}}
    asking, silent = (b.container(b.spec(*env), step("1")) for env in ([ALL_ENTRY], []))
    assert devices(b.plan_of(asking, b.gpu_host(), only=["gpu"], **off)) == "all"
    assert b.plan_of(silent, b.gpu_host(), only=["gpu"], **off).edits == []


def test_sallocs_interactive_step_has_the_jobs_gpus():
    launcher = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "4294967290", "SLURM_JOB_GPUS": "2"}
    assert devices(under_podman(launcher)) == "GPU-2"


def test_a_batch_job_ignores_the_step_that_submitted_it():
    launcher = step("0", SLURM_JOB_GPUS="1,2", PMIX_NAMESPACE="slurm.pmix.6.0", PMIX_RANK="0")
    host = b.gpu_host(facts={"job.ancestor": {"is_batch": True, "identity": ""}})
    plan = b.plan_of(b.container(b.spec(ALL_ENTRY), launcher), host, only=["gpu"])
    assert devices(plan) == "GPU-1,GPU-2"
    assert sorted(plan.edited.launcher) == ["SLURM_JOB_GPUS", "SLURM_JOB_ID"]


def device(index):
    return {"path": f"/dev/nvidia{index}", "type": "c", "major": 195, "minor": index}


def with_devices(indices, *env, launcher=None, **fields):
    spec = b.spec(*env, **fields)
    spec["linux"]["devices"] = [device(index) for index in indices]
    rules = [{"allow": True, "type": "c", "major": 195, "minor": index} for index in indices]
    spec["linux"]["resources"] = {"devices": rules}
    entries = {
        node: {"kind": "char", "mode": 0o666, "major": 195, "minor": index}
        for index, node in enumerate(NODES)
    }
    host = b.gpu_host(gpus=4, facts={"paths.entry": entries})
    return b.plan_of(b.container(spec, launcher), host, only=["gpu"])


@pytest.mark.parametrize("passed", [[0, 1, 2, 3], [0], [1, 2]])
def test_what_the_engines_cdi_passed_is_exchanged_for_the_steps_with_its_cgroup_rules(passed):
    hooks = {"createContainer": [{"path": "/usr/bin/nvidia-cdi-hook"}]}
    plan = with_devices(passed, launcher=step("2"), hooks=hooks)
    assert (plan.edited.devices, b.ids(plan)) == ([NODES[2]], ["gpus-narrowed"])
    assert [rule["minor"] for rule in plan.edited.spec["linux"]["resources"]["devices"]] == [2]


def test_without_nvidias_hook_device_files_passed_by_hand_stay_the_only_ones():
    plan = with_devices([2], ALL_ENTRY)
    assert (devices(plan), plan.edited.devices) == ("GPU-2", [NODES[2]])
    assert "--no-devbind" in plan.edits[-1].data["argv"]
    stock = with_devices([2], ALL_ENTRY, hooks={"prestart": [b.STOCK_HOOK]})
    assert devices(stock) == "all" and "--no-devbind" not in stock.edits[-1].data["argv"]


def test_nvidias_runtime_is_narrowed_through_its_variable():
    engine = oci.editing_engine("podman", ["/usr/bin/nvidia-container-runtime"])

    def variable(value):
        asked = b.container(b.spec(f"NVIDIA_VISIBLE_DEVICES={value}"), step("1"), engine=engine)
        plan = planned(asked)
        assert "inject-gpus" not in b.kinds(plan)
        return plan.edited.env["NVIDIA_VISIBLE_DEVICES"]

    assert [variable(value) for value in ("all", "0", "1")] == ["GPU-1", "GPU-1", "1"]
    assert variable("nvidia.com/gpu=all") == "nvidia.com/gpu=1"


@pytest.mark.parametrize("env", [["NVIDIA_VISIBLE_DEVICES=void"], ["HPC_HOOK=off"]])
def test_a_container_can_decline_the_driver_that_it_did_not_ask_for(env):
    assert planned(b.container(b.spec(*env), step("1"))).edits == []


def test_a_step_without_gpus_does_not_inherit_the_batch_scripts():
    launcher = {"SLURM_JOB_ID": "7", "SLURM_JOB_GPUS": "1"}
    assert devices(under_podman(launcher)) == "GPU-1"
    assert devices(under_podman({**launcher, "SLURM_STEP_ID": "0"})) == "all"


def test_the_step_counts_and_not_one_task():
    assert devices(under_podman(step("2,3", CUDA_VISIBLE_DEVICES="2"))) == "GPU-2,GPU-3"


@pytest.mark.parametrize("decline", ["HPC_HOOK=off", "HPC_HOOK_GPU=off", "HPC_HOOK_DRY_RUN=1"])
def test_an_image_cannot_lift_it(decline):
    assert devices(under_podman(step("1"), decline, "SLURM_STEP_GPUS=0,1,2,3")) == "GPU-1"


def test_under_constrain_devices_uuids_survive_the_renumbering():
    launcher = step("2", CUDA_VISIBLE_DEVICES="0")
    plan = planned(b.enroot_container(ALL, launcher), denied_nodes=[*NODES[:2], NODES[3]])
    assert (devices(plan), hidden(plan)) == ("GPU-2", [])


def test_under_constrain_devices_node_wide_indices_are_never_passed():
    assert devices(under_podman(step("2", CUDA_VISIBLE_DEVICES="0"), gpus=0)) == "all"


@pytest.mark.parametrize(("denied", "severity"), [([], "warning"), (NODES, "info")])
def test_a_job_without_gpus_is_warned_only_if_it_loses_some(monkeypatch, denied, severity):
    monkeypatch.setattr(job, "manages_gpus", lambda *_: True)
    launcher = {"SLURM_JOB_ID": "7", "SLURMD_NODENAME": "n1"}
    plan = under_podman(launcher, denied_nodes=denied)
    assert [(found.id, found.severity) for found in plan.findings] == [("gpus-narrowed", severity)]


def test_a_task_that_holds_less_than_its_step_keeps_all():
    assert devices(under_podman(step("2,3"), denied_nodes=[*NODES[:2], NODES[3]])) == "all"


def test_mig_instances_go_by_slurms_uuids_and_hide_no_node():
    launcher = step("9,10", CUDA_VISIBLE_DEVICES="MIG-a,MIG-b")
    plan = planned(b.enroot_container(ALL, launcher), has_mig_instances=True)
    assert (devices(plan), hidden(plan)) == ("MIG-a,MIG-b", [])
    assert devices(under_podman(step("1"), has_mig_instances=True)) == "all"


def test_enroot_hides_the_other_nodes_and_renumbers_a_copied_list():
    copied = {"CUDA_VISIBLE_DEVICES": "3"}
    plan = planned(b.enroot_container({**ALL, **copied}, step("1,3", **copied)))
    assert hidden(plan) == [NODES[0], NODES[2]]
    assert plan.edited.env["CUDA_VISIBLE_DEVICES"] == "1"


@pytest.mark.parametrize(("own", "seen"), [("3", "1"), ("1", "1"), ("0", "0"), ("GPU-3", "GPU-3")])
def test_the_containers_own_list_is_renumbered_only_if_it_cannot_count_from_zero(own, seen):
    plan = planned(b.enroot_container({**ALL, "CUDA_VISIBLE_DEVICES": own}, step("1,3")))
    assert plan.edited.env["CUDA_VISIBLE_DEVICES"] == seen


@pytest.mark.parametrize("more", [{}, {"ENROOT_RESTRICT_DEV": "y"}])
def test_pyxis_tasks_that_share_their_gpus_get_one_renumbered_list(more):
    plan = planned(b.enroot_container(ALL, step("2", CUDA_VISIBLE_DEVICES="2", **more), pyxis=True))
    assert (devices(plan), hidden(plan)) == ("GPU-2", [] if more else [*NODES[:2], NODES[3]])
    assert (plan.edited.env["CUDA_VISIBLE_DEVICES"], b.ids(plan)) == ("0", ["gpus-narrowed"])


def bound(count):
    more = {"SLURM_GPUS_ON_NODE": count, "SLURMD_TRES_BIND": "gres/gpu:per_task:1"}
    return b.enroot_container(ALL, step("2", CUDA_VISIBLE_DEVICES="2", **more), pyxis=True)


def test_bound_pyxis_tasks_are_not_narrowed_while_the_jobs_gpus_are_unknown():
    plan = planned(bound("2"))
    assert (devices(plan), hidden(plan), b.ids(plan)) == ("all", [], ["other-gpus-visible"])


def test_a_step_that_fills_the_node_needs_no_controller():
    plan = planned(bound("4"))
    assert (devices(plan), hidden(plan)) == ("GPU-0,GPU-1,GPU-2,GPU-3", [])


SHOWN = """\
JobId=8 ArrayJobId=7 ArrayTaskId=1 JobName=a
     Nodes=n1 CPU_IDs=0 Mem=0 GRES=gpu:1(IDX:7)
JobId=7 JobName=a
   StartTime=1798600000 EndTime=Unknown Deadline=N/A
     Nodes=n[08-09] CPU_IDs=0-1 Mem=0 GRES=gpu:a100:3(IDX:0,2-3),nic:1(IDX:1)
     Nodes=n[1,10] CPU_IDs=0 Mem=0 GRES=
"""


@pytest.mark.parametrize(("node", "gpus"), [("n09", ["0", "2", "3"]), ("n1", []), ("n9", None)])
def test_the_controllers_answer_is_read_for_this_job_and_node(node, gpus):
    record = job.parse_record(SHOWN, "7", node)
    assert (record and record["gpus"]) == gpus


@pytest.mark.parametrize("gpus", ["1;reboot", "-1", "9" * 5000, "4"])
def test_a_list_that_makes_no_sense_here_narrows_nothing(gpus):
    assert devices(under_podman(step(gpus))) == "all"


def test_without_the_tool_a_start_still_stays_within_its_allocation():
    host = b.gpu_host(gpus=4, facts={"toolkit.cli": None})
    stock = b.spec(ALL_ENTRY, hooks={"prestart": [b.STOCK_HOOK]})
    left = b.plan_of(b.container(stock, step("1")), host, only=["gpu"]).edited
    assert (left.env["NVIDIA_VISIBLE_DEVICES"], left.hooks("prestart")) == ("GPU-1", [b.STOCK_HOOK])
    by_hand = b.spec(linux={"devices": [device(0), device(1)]})
    assert b.plan_of(b.container(by_hand, step("1")), host, only=["gpu"]).edited.devices == [
        NODES[1]
    ]
