"""nvidia-container-cli gets what NVIDIA's hook, or enroot's, would have given it."""

import pytest

import builders as b
from hpc_hook.host import Host, toolkit

ALL = "NVIDIA_VISIBLE_DEVICES=all"
VOLUMES = "accept-nvidia-visible-devices-as-volume-mounts = true"
EVERYTHING = ["--compat32", "--compute", "--display", "--graphics", "--ngx", "--utility", "--video"]


def planned(*env, toml="", cli="1.17.8", caller=b.ROOT, mounts=(), admin=False, stock=True):
    spec = b.spec(*env, hooks={"prestart": [b.STOCK_HOOK] * stock})
    spec["mounts"] += mounts
    spec["process"]["capabilities"]["bounding"] += ["CAP_SYS_ADMIN"] * admin
    host = b.gpu_host(cli, facts={"toolkit.config": toolkit.parse_config(toml.encode())})
    return b.plan_of(b.container(spec, caller=caller), host, only=["gpu"])


def flags(plan):
    calls = [edit.data["argv"][1:] for edit in plan.edits if edit.kind == "inject-gpus"]
    return calls[0] if calls else None


def starting(prefix, plan):
    return [flag.removeprefix(prefix) for flag in flags(plan) if flag.startswith(prefix)]


def test_the_default_call():
    assert flags(planned(ALL)) == [
        "--load-kmods",
        "configure",
        "--cuda-compat-mode=ldconfig",
        "--ldconfig=@/sbin/ldconfig",
        "--device=all",
        "--compute",
        "--utility",
    ]


@pytest.mark.parametrize(
    ("value", "devices"),
    [
        ("3, 5,,", ["3,5"]),
        ("2,1,2", ["2,1"]),
        ("1,all", ["all"]),
        ("none", []),
        ("none,all", []),
        ("GPU-1,0:1", ["GPU-1,0:1"]),
    ],
)
def test_device_lists(value, devices):
    assert starting("--device=", planned(f"NVIDIA_VISIBLE_DEVICES={value}")) == devices


@pytest.mark.parametrize("value", ["", "void", "all,void", " , "])
def test_a_void_request_is_none_of_our_business(value):
    assert not planned(f"NVIDIA_VISIBLE_DEVICES={value}", "CUDA_VERSION=9.0").acts


def test_the_last_of_two_variables_wins():
    assert starting("--device=", planned(ALL, "NVIDIA_VISIBLE_DEVICES=6")) == ["6"]


def test_all_capabilities_are_those_that_the_site_supports():
    asked = (ALL, "NVIDIA_DRIVER_CAPABILITIES=all")
    assert flags(planned(*asked))[5:] == EVERYTHING
    limited = planned(*asked, toml='supported-driver-capabilities = "video,utility"')
    assert flags(limited)[5:] == ["--utility", "--video"]


@pytest.mark.parametrize(("version", "needed"), [("10.2.89", "10.2"), ("11.6.2.010", "11.6")])
def test_a_legacy_image_gets_everything_and_requires_its_cuda(version, needed):
    expected = ["--device=all", *EVERYTHING, f"--require=cuda>={needed}"]
    assert flags(planned(f"CUDA_VERSION={version}"))[4:] == expected


@pytest.mark.parametrize(
    ("disable", "toml", "required"),
    [("no", "", True), ("yes", "", True), ("true", "", False), ("", "disable-require=true", False)],
)
def test_requirements(disable, toml, required):
    env = ("NVIDIA_REQUIRE_CUDA=cuda>=12.2 arch>=8", "NVIDIA_REQUIRE_JETPACK_X=1")
    plan = planned(ALL, *env, f"NVIDIA_DISABLE_REQUIRE={disable}", toml=toml)
    assert starting("--require=", plan) == ["cuda>=12.2 arch>=8"] * required


@pytest.mark.parametrize(
    "fault",
    [
        "NVIDIA_DRIVER_CAPABILITIES=compute,sound",
        "NVIDIA_DRIVER_CAPABILITIES=none",
        "NVIDIA_MIG_MONITOR_DEVICES=all",
        "CUDA_VERSION=latest",
        "BARE",
    ],
)
def test_what_the_stock_hook_refuses_is_refused_by_name(fault):
    plan = planned(ALL, fault)
    assert [finding.id for finding in plan.refusals] == ["gpu-request-invalid"]
    assert flags(plan) is None


def test_mig_management_is_for_privileged_containers():
    assert "--mig-config=all" in flags(planned(ALL, "NVIDIA_MIG_CONFIG_DEVICES=all", admin=True))


def test_a_site_can_distrust_variables():
    toml = "accept-nvidia-visible-devices-envvar-when-unprivileged = false"
    assert flags(planned(ALL, toml=toml)) is None
    assert flags(planned("CUDA_VERSION=9.0", toml=toml)) is None
    assert "--device=all" in flags(planned(ALL, toml=toml, admin=True))


def test_volume_mounts_of_dev_null_beat_the_variable():
    folder = "/var/run/nvidia-container-devices"
    mounts = [b.bind("/dev/null", f"{folder}/{name}") for name in ("4", "imex/7")]
    mounts.append(b.bind("/etc/hosts", f"{folder}/5"))
    plan = planned(ALL, toml=VOLUMES, mounts=mounts)
    assert flags(plan)[4:6] == ["--device=4", "--imex-channel=7"]
    assert starting("--device=", planned(ALL, mounts=mounts)) == ["all"]


def test_a_swarm_resource_replaces_the_variable():
    plan = planned(ALL, "DOCKER_RESOURCE_GPU=GPU-2", toml='swarm-resource = "DOCKER_RESOURCE_GPU"')
    assert starting("--device=", plan) == ["GPU-2"]


def test_the_tools_own_settings_become_flags():
    toml = """\ufeff[nvidia-container-cli]\r
        root = "/driver"\r
        user = "root:video"\r
        no-pivot = true\r
        load-kmods = false\r
        environment = ["A=b=c"]\r
    """
    plan = planned(ALL, toml=toml)
    assert flags(plan)[:4] == ["--root=/driver", "--no-pivot", "--user=root:video", "configure"]
    assert plan.edits[-1].data["env"] == {"A": "b=c"}


def test_rootless_needs_no_setting_to_leave_cgroups_alone():
    assert "--no-cgroups" in flags(planned(ALL, caller=b.ROOTLESS))
    assert "--no-cgroups" not in flags(planned(ALL))


def test_no_cgroups_on_a_rootful_engine_is_named():
    plan = planned(ALL, toml="[nvidia-container-cli]\nno-cgroups = true")
    assert b.ids(plan) == ["no-cgroups-on-rootful"]


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("1.10.0", []),
        (None, []),
        ("1.16.2", ["--imex-channel=1"]),
        ("1.17.4~rc.1", ["--no-cntlibs", "--imex-channel=1"]),
        ("1.18.0", ["--cuda-compat-mode=ldconfig", "--imex-channel=1"]),
    ],
)
def test_a_tool_gets_only_flags_that_it_knows(version, expected):
    plan = planned(ALL, "NVIDIA_IMEX_CHANNELS=1", cli=version)
    gated = ("--imex", "--no-cntlibs", "--cuda-compat")
    assert [flag for flag in flags(plan) if flag.startswith(gated)] == expected


def test_the_images_ldconfig_runs_only_where_the_site_allows_it():
    toml = '[nvidia-container-cli]\nldconfig = "/sbin/ldconfig"\n'
    assert [f.id for f in planned(ALL, toml=toml).refusals] == ["toolkit-config-invalid"]
    assert flags(planned(ALL, toml=f"{toml}[features]\nallow-ldconfig-from-container = true"))


def test_ldconfig_real_is_used_where_it_exists(tmp_path):
    plain = tmp_path / "ldconfig"
    assert toolkit.real_ldconfig(f"{plain}.real") == f"@{plain}"
    plain.with_suffix(".real").touch()
    assert toolkit.real_ldconfig(str(plain)) == f"@{plain}.real"


def test_a_broken_config_toml_leaves_the_start_to_the_stock_hook():
    spec = b.spec(ALL, hooks={"prestart": [b.STOCK_HOOK]})
    host = b.gpu_host(facts={"toolkit.config": toolkit.parse_config(b"a = 1\nb =")})
    plan = b.plan_of(b.container(spec), host, only=["gpu"])
    assert (b.ids(plan), plan.edits) == (["toolkit-config-invalid"], [])
    assert "config.toml" in plan.findings[0].evidence[0]


def test_a_node_without_a_driver_starts_the_container_and_says_so():
    spec = b.spec(ALL, hooks={"prestart": [b.STOCK_HOOK]})
    plan = b.plan_of(b.container(spec), Host({}), only=["gpu"])
    assert (b.ids(plan), b.kinds(plan), plan.refusals) == (["no-gpu-on-node"], ["remove-hook"], [])


def test_a_stock_hook_with_its_own_config_stays_the_injector():
    hook = {**b.STOCK_HOOK, "args": ["hook", "-config=/opt/config.toml", "prestart"]}
    spec = b.spec(ALL, hooks={"prestart": [hook]})
    plan = b.plan_of(b.container(spec), b.gpu_host(), only=["gpu", "sockets"])
    assert (b.ids(plan), b.kinds(plan)) == (["second-injector"], ["socket-target"])


def under_enroot(env, launcher=None, facts=None):
    return b.plan_of(b.enroot_container(env, launcher), b.gpu_host(facts=facts), only=["gpu"])


def test_enroot_defaults_to_utility_and_ignores_config_toml():
    facts = {"toolkit.config": {"nvidia-container-cli.root": "/driver"}}
    assert flags(under_enroot({"NVIDIA_VISIBLE_DEVICES": "1"}, facts=facts)) == [
        "--user",
        "configure",
        "--no-cgroups",
        "--ldconfig=@/sbin/ldconfig",
        "--device=1",
        "--utility",
    ]


def test_under_enroot_the_callers_variables_come_first():
    image = {"NVIDIA_VISIBLE_DEVICES": "all", "NVIDIA_REQUIRE_CUDA": "cuda>=12"}
    caller = {"NVIDIA_VISIBLE_DEVICES": "3", "NVIDIA_DISABLE_REQUIRE": "false"}
    assert flags(under_enroot(image, caller))[4:] == ["--device=3", "--utility"]
    assert not under_enroot(image, {"NVIDIA_VISIBLE_DEVICES": ""}).acts
    assert not under_enroot({"CUDA_VERSION": "9.0"}).acts


def test_under_enroot_anyone_may_manage_mig_and_all_lacks_ngx():
    env = {
        "NVIDIA_VISIBLE_DEVICES": "none",
        "NVIDIA_MIG_CONFIG_DEVICES": "all",
        "NVIDIA_DRIVER_CAPABILITIES": "all",
    }
    expected = ["--mig-config=all", *(flag for flag in EVERYTHING if flag != "--ngx")]
    assert flags(under_enroot(env))[4:] == expected


@pytest.mark.parametrize(("capability", "count"), [("compute", 2), ("utility", 0)])
def test_under_enroot_compute_brings_gdrcopy_and_imex_channels(capability, count):
    nodes = ["/dev/gdrdrv", "/dev/nvidia-caps-imex-channels"]
    env = {"NVIDIA_VISIBLE_DEVICES": "all", "NVIDIA_DRIVER_CAPABILITIES": capability}
    plan = under_enroot(env, facts={"nvidia.control_nodes": ["/dev/nvidia-uvm", *nodes]})
    assert [edit.destination for edit in plan.edits if edit.kind == "add-mount"] == nodes[:count]
