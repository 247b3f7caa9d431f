"""The twins' judge lets a difference pass only if the report names that very one."""

import pytest

from lab.driver import uuid
from lab.look import Start
from lab.twins import Pair

MOUNT = "@mount /proc/self/mountinfo\t9 8 0:7 / {} rw - tmpfs lab rw"
GPU = "@device /dev/nvidia{0}\t195:{0}"
SET_A = {"kind": "set-env", "variables": {"A": "2"}}
GIVE_1 = {
    "kind": "inject-gpus",
    "data": {"argv": ["configure", f"--device={uuid(1)}", "--compute"]},
}
ADD_DATA = {"kind": "add-mount", "destination": "/data"}


def unnamed(stock, hooked, *edits, status=0):
    report = {"container": "c", "findings": [], "edits": edits}
    starts = (Start(s, f"@process ids\t0:0\n{text}") for s, text in ((0, stock), (status, hooked)))
    return Pair(*starts, [report]).unnamed()


@pytest.mark.parametrize(
    ("stock", "hooked", "edit"),
    [
        ("@variable A\t1", "@variable A\t2", SET_A),
        ("", MOUNT.format("/data/sets"), ADD_DATA),
        (f"{GPU.format(0)}\n{GPU.format(1)}", GPU.format(1), GIVE_1),
        ("", "@library libcuda.so.1\t550", GIVE_1),
    ],
)
def test_an_edit_names_its_own_effect(stock, hooked, edit):
    assert len(unnamed(stock, hooked)) == 1
    assert unnamed(stock, hooked, edit) == []


@pytest.mark.parametrize(
    ("stock", "hooked"),
    [
        ("@variable A\t1", "@variable A\t3"),
        ("@variable B\t1", ""),
        ("", MOUNT.format("/database")),
        (GPU.format(1), ""),
        ("", GPU.format(0)),
        ("@library libcuda.so.1\t570", "@library libcuda.so.1\t550"),
        ("@file /etc/resolv.conf\tnameserver 10.0.0.1", ""),
        ("@process hostname\tworker", "@process hostname\tn1"),
        ("the answer is 42", "the answer is 41"),
        ("", "hpc-hook: warning: something [never-reported]"),
    ],
)
def test_no_edit_excuses_anything_else(stock, hooked):
    assert len(unnamed(stock, hooked, SET_A, ADD_DATA, GIVE_1)) == 1


def test_nothing_excuses_another_status():
    assert unnamed("", "", SET_A, status=1) == ["status: stock 0, hooked 1"]
