import contextlib
import json
import os
import signal
from pathlib import Path

import pytest

from energybench.agent.errors import Failed, Invalid, Unsupported
from energybench.agent.workload import Context
from energybench.agent.workloads import ike
from energybench.agent.workloads.ike import daemon, vici
from support import runs

needs_strongswan = pytest.mark.extended("needs root and strongSwan")
SUITE = '[[case]]\nname = "ike"\nworkload = "ike"\n'


def prepared(**keys):
    context = Context(openssl=None, secret=os.urandom(64))
    return contextlib.closing(ike.prepare(ike.Params(**keys).checked(), context))


def test_messages_have_the_protocols_form():
    message = {"a": {"k": "v"}, "l": ["x", "yz"]}
    encoded = b"\x01\x01a\x03\x01k\x00\x01v\x02" + b"\x04\x01l\x05\x00\x01x\x05\x00\x02yz\x06"
    assert vici.encode(message) == encoded
    assert vici.decode(encoded) == message
    assert vici.request("version", {}) == b"\x00\x00\x00\x09\x00\x07version"


@pytest.mark.parametrize(
    "encoded", [b"\x03\x01k\x00\x02v", b"\x01\x01a", b"\x02", b"\x05\x00\x00", b"\x04\x01l\x02"]
)
def test_a_cut_or_ill_nested_message_is_refused(encoded):
    with pytest.raises(Failed, match="garbled"):
        vici.decode(encoded)


def test_a_key_means_certificates_and_groups_take_their_tls_names():
    params = ike.Params(key="rsa2048", group="P-256").checked()
    assert (params.auth, params.group) == ("certificate", "ecp256")
    assert {each.key for each in params.credentials().values()} == {"rsa2048"}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"group": "modp2047"}, "unknown group"),
        ({"auth": "psk", "key": "rsa2048"}, "leave out key"),
        ({"esp": "aes128"}, "without a MAC"),
    ],
)
def test_senseless_keys_are_refused(keys, cause):
    with pytest.raises(Invalid, match=cause):
        ike.Params(**keys).checked()


def test_without_strongswan_or_root_the_case_is_skipped(monkeypatch, tmp_path):
    monkeypatch.setenv("ENERGYBENCH_CHARON", str(tmp_path / "charon"))
    with pytest.raises(Unsupported, match=r"no strongSwan daemon.*apt install strongswan-charon"):
        prepared()
    (tmp_path / "charon").touch(0o755)
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    with pytest.raises(Unsupported, match=r"needs root.*sudo"):
        prepared()


@needs_strongswan
def test_the_suite_negotiates_what_it_says(cli):
    cases = json.loads(cli("run", "--suite", "ike", "--check", "--json").stdout)["cases"]
    assert {case["status"] for case in cases} == {"ok"}
    sent = {case["name"]: case["client_bytes_per_op"] for case in cases}
    # A public value has 32 bytes in X25519, 64 in P-256 and 256 in MODP-2048.
    for family in ("setup-psk", "rekey-ike", "rekey-child"):
        assert sent[f"{family}-ecp256"] - sent[f"{family}-x25519"] == 32
        assert sent[f"{family}-modp2048"] - sent[f"{family}-x25519"] == 224
    assert sent["rekey-child-no-pfs"] < sent["rekey-child-x25519"] - 32
    assert (
        sent["setup-rsa2048-x25519"] > sent["setup-psk-x25519"] + 3 * 256
    )  # a key, two signatures


@needs_strongswan
@pytest.mark.parametrize("operation", ["setup", "rekey-ike", "rekey-child"])
def test_a_trial_must_have_made_every_exchange(operation):
    with prepared(operation=operation) as workload:
        workload.arm()
        workload.verify()
        workload.disarm(None)
        workload.arm()
        workload.operation.run(20)
        workload.disarm(20)
        workload.arm()
        workload.operation.run(20)
        with pytest.raises(Failed, match="21 negotiations took"):
            workload.disarm(21)


@needs_strongswan
def test_a_missing_plugin_is_named(monkeypatch):
    broken = daemon._CONFIGURATION.replace("openssl!", "absent!")
    monkeypatch.setattr(daemon, "_CONFIGURATION", broken)
    with prepared() as workload, pytest.raises(Unsupported, match=r"absent.*apt install"):
        workload.arm()


@needs_strongswan
@pytest.mark.parametrize("end", ["finish", "ctrl-c", "kill the agent"])
def test_no_daemon_outlives_the_run(tmp_path, end):
    def running(word):
        return [pid for pid, line in runs.leftovers(tmp_path).items() if line.startswith(word)]

    suite = runs.write_suite(tmp_path, SUITE)
    long_trial = [] if end == "finish" else ["--window=60"]
    process = runs.start(tmp_path, "run", "--suite", suite, "--json", *runs.QUICK, *long_trial)
    try:
        runs.wait_until(lambda: len(running(daemon.find_charon())) == 2)
        if end == "ctrl-c":
            process.send_signal(signal.SIGINT)
        elif end == "kill the agent":
            agents = set(runs.leftovers(tmp_path)) - {process.pid}
            for pid in agents:
                with contextlib.suppress(OSError):
                    if "python" in Path(f"/proc/{pid}/exe").resolve().name:
                        os.kill(pid, signal.SIGKILL)
        stdout, _ = process.communicate(timeout=120)
    finally:
        process.kill()
    assert process.returncode == {"finish": 0, "ctrl-c": 130, "kill the agent": 1}[end]
    if end == "finish":
        assert json.loads(stdout)["cases"][0]["trials"] == 5
    runs.wait_until(lambda: not runs.leftovers(tmp_path))


def test_the_new_id_is_found_among_the_old_and_the_parents():
    old, new = ({"name": "new", "uniqueid": number} for number in ("41", "42"))
    child_event = {"x": {"uniqueid": "7", "child-sas": {"x": {"old": old, "new": new}}}}
    for event in ({"x": {"old": old, "new": new}}, child_event):
        assert vici.new_id(vici.encode(event)) == "42"
    with pytest.raises(vici.Garbled):
        vici.new_id(vici.encode({"x": {"old": old}}))
