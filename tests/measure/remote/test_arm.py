"""The agent on 64-bit and 32-bit ARM, emulated. This checks what it does, never what it costs."""

import json
import os
import subprocess
import sysconfig
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.arm import ARMS
from support.runs import write_suite

pytestmark = [
    pytest.mark.extended("needs qemu-user, cross compilers and Debian's ARM packages"),
    pytest.mark.parametrize("arm", ARMS, ids=lambda arm: arm.debian),
]
ROOT = Path(__file__).resolve().parents[3]
AGENT_TESTS = (
    "test_polling.py::test_each_file_gives_its_text_or_none",
    "test_polling.py::test_it_keeps_to_the_period_and_stops",
    "test_facts.py",
    "test_tape.py",
    "test_tls_options.py",
    "tls/test_bulk.py::test_what_a_record_adds",
    "tls/test_bulk.py::test_a_transfer_is_a_handshake_and_its_records",
    "tls/test_handshake.py::test_full_and_resumed",
    "tls/test_handshake.py::test_each_kind_negotiates_what_it_says",
    "tls/test_handshake.py::test_a_wrong_ca_fails",
    "workloads/test_compress.py::test_a_cut_block_does_not_pass_for_decompressed",
    "workloads/test_compress.py::test_the_tape_goes_round_its_blocks",
    "workloads/test_primitive_bulk.py::test_the_two_libraries_give_the_same_ciphertext",
    "workloads/test_primitive_bulk.py::test_an_aead_operation_is_a_whole_message_with_its_tag",
    "workloads/test_primitive_bulk.py::test_hashes_and_hmac_agree_with_the_standard_library",
    "workloads/test_primitive_keys.py::test_each_library_verifies_the_others_signature",
)


@pytest.mark.timeout(900)
def test_the_agents_own_tests(arm, tmp_path):
    report = tmp_path / "report.xml"
    paths = (arm.root / "packages", ROOT, sysconfig.get_path("purelib"))  # pytest is pure Python
    done = subprocess.run(
        [
            *(arm.python(tmp_path), "-m", "pytest", "-q", "--tb=short", "--assert=plain"),
            *("-p", "no:cacheprovider", f"--basetemp={tmp_path}/inner", f"--junitxml={report}"),
            *(f"tests/agent/{name}" for name in AGENT_TESTS),
        ],
        cwd=ROOT,
        env={
            "PATH": os.environ["PATH"],
            "HOME": str(tmp_path),
            "PYTHONPATH": os.pathsep.join(map(str, paths)),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        },
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    skips = {each.get("message") for each in ElementTree.parse(report).iter("skipped")}
    assert skips == ({"needs 64-bit pointers"} if arm.debian == "armhf" else set())
    assert list(tmp_path.glob(f".cache/energybench/tape-{arm.machine}-*.so"))


@pytest.mark.parametrize("side", ["client", "server"])
def test_an_arm_device_and_a_peer_of_another_kind(arm, side, network):
    device = network.host("device")
    device.serve(arm.python(device.folder / "arm"))
    done = network.cli(
        *("run", "--suite", write_suite(network.folder), "--check", "--json"),
        *("--device=ssh://device", "--peer=local", f"--side={side}"),
    )
    checked = json.loads(done.stdout)
    assert checked["device"]["architecture"] == arm.machine
    assert [(case["status"], case["engine"]) for case in checked["cases"]] == [("ok", "native")] * 2
