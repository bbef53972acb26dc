"""Runs inside the guest: uses energybench as root would, and writes what happened to /out.

It refuses to run elsewhere, since it changes the network of the machine that it is on.
"""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import time
import traceback
from pathlib import Path
from unittest import mock

import energybench.cli.run  # noqa: F401 (this takes the guest half a minute, so runs are forked)
from energybench.cli import main
from energybench.report import formats
from energybench_meters import sim
from support.ipsec_cases import configurations, references, write_suite

OUT = Path("/out")
PEER = {4: "ssh://root@10.9.0.2", 6: "ssh://root@[fd09::2]"}
QUICK = ["--meter=sim,lag=0", "--trials=2", "--window=1.5", "--guard=0.3"]
SLOW = {"slow": {"esp": "aes128+sha1", "ipcomp": True, "mode": "tunnel", "rate": "1Mbit/s"}}
NETWORK = """
ip netns add peer
ip link add name eth0 type veth peer name eth0 netns peer
ip link add name spare0 type veth peer name spare1
tc qdisc add dev spare0 root handle 5: tbf rate 1mbit burst 5000 limit 5000
for end in "1 ip" "2 ip -n peer"; do
    set -- $end; host=$1; shift
    "$@" -batch - <<END
link set dev lo up
link set dev eth0 up
address add 10.9.0.$host/24 dev eth0
address add fd09::$host/64 dev eth0 nodad
xfrm state add src 10.9.0.1 dst 10.9.0.2 proto esp spi 0x777 reqid 1 enc cbc(aes) 0123456789abcdef
xfrm policy add src 10.9.0.1 dst 10.9.0.2 proto 17 dport 9 dir out tmpl proto esp reqid 1
END
done
mkdir -p /run/sshd /root/.ssh
ssh-keygen -q -t ed25519 -N '' -f /root/.ssh/id_ed25519
cp /root/.ssh/id_ed25519.pub /root/.ssh/authorized_keys
printf 'StrictHostKeyChecking no\\nKexAlgorithms curve25519-sha256\\n' >/root/.ssh/config
ip netns exec peer /usr/sbin/sshd -f /dev/null -h /root/.ssh/id_ed25519 -o StrictModes=no \
    -o "SetEnv PATH=$PYTHON_BIN:/usr/bin"
/sbin/modprobe mac80211_hwsim radios=1
iw dev wlan0 set power_save on
"""
VPN = """
tc qdisc add dev eth0 root handle 6: pfifo
for on in "" "-n peer"; do
    for way in "1 2" "2 1"; do
        set -- $way; ends="src fd09::$1 dst fd09::$2"
        if [ "$1$on" = 1 ] || [ "$1$on" = "2-n peer" ]; then dir=out; else dir=in; fi
        ip $on -batch - <<END
xfrm state add $ends proto esp spi 0x888 reqid 2 enc cbc(aes) 0123456789abcdef
xfrm policy add $ends proto 6 dir $dir priority 100 tmpl $ends proto esp reqid 2
END
    done
done
"""
END_OF_VPN = """
tc qdisc del dev eth0 root
for on in "" "-n peer"; do
    ip $on xfrm state deleteall reqid 2; ip $on xfrm policy deleteall proto 6
done
"""
STATE = """
ip netns list; iw dev wlan0 get power_save
for on in "" "-n peer"; do ip $on xfrm state; ip $on xfrm policy; tc $on qdisc; done
ls /run/energybench 2>/dev/null || true
"""


def shell(script):
    environment = {**os.environ, "PYTHON_BIN": str(Path(sys.base_prefix, "bin"))}
    done = subprocess.run(
        ["sh", "-ec", script], stdout=subprocess.PIPE, text=True, check=True, env=environment
    )
    return done.stdout


class Run:
    """One `energybench run`, in a forked process."""

    def __init__(self, name, cases, *options, path=None):
        self.folder = Path("/tmp", name)
        self.folder.mkdir()
        suite = write_suite(self.folder / "suite.toml", cases)
        sys.stdout.flush()
        self.pid = os.fork()
        if self.pid == 0:
            self._become(["run", "--suite", str(suite), "--json", *options], path)

    def _become(self, arguments, path):
        status = 99
        try:
            os.chdir(self.folder)
            for number, name in ((1, "stdout"), (2, "stderr")):
                os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT), number)
            os.environ["PATH"] = path or os.environ["PATH"]
            signal.signal(signal.SIGINT, signal.default_int_handler)
            sys.argv = ["energybench", *arguments]
            main()
            status = 0
        except SystemExit as end:
            status = end.code or 0
        except BaseException:
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            os._exit(status)

    def has_ended(self):
        return os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)

    def finish(self):
        status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        stdout, stderr = ((self.folder / name).read_text() for name in ("stdout", "stderr"))
        cases = json.loads(stdout or "{}").get("cases", [])
        return {"status": status, "stderr": stderr, "cases": {each["name"]: each for each in cases}}


def wait_until(condition, timeout_s=240):
    deadline_s = time.monotonic() + timeout_s
    while not (found := condition()) and time.monotonic() < deadline_s:
        time.sleep(1)
    return found


def processes(pattern):
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            name = (folder / "comm").read_text()
            if re.match(pattern, name) and (folder / "cmdline").read_bytes():
                found.append(int(folder.name))
    return [pid for pid in found if pid != os.getpid()]


def with_peer(ip=4, side="client"):
    return "--peer", PEER[ip], "--side", side


def mid_transfer(name, **options):
    """Start a long transfer to the peer, and return once it is under way."""
    cases = {"slow": {**SLOW["slow"], "size": "8MB"}}
    run = Run(name, cases, *with_peer(), "--check", **options)
    assert wait_until(lambda: re.search(r"Sent \d{5}", shell("tc -s class show dev eth0")))
    return run, keys_in_use()


def keys_in_use():
    found = re.findall(r"0x([0-9a-f]{32,})", shell("ip xfrm state list proto esp"))
    return [key for key in found if key != b"0123456789abcdef".hex()]


def namespaces():
    ike = {
        f"ike-{operation}": {"workload": "ike", "operation": operation}
        for operation in ("setup", "rekey-ike", "rekey-child")
    }
    return Run("namespaces", references() | configurations() | ike, "--check").finish()


def peer_v4():
    return Run("peer-v4", configurations(4), "--check", *with_peer(4)).finish()


def peer_v6():
    return Run("peer-v6", configurations(6), "--check", *with_peer(6, "server")).finish()


def measured():
    cases = {
        "esp": {"esp": "aes128gcm", "size": 100_000},
        "slow": {**SLOW["slow"], "size": 25_000},
    }
    return Run("measured", cases, *QUICK, *with_peer()).finish()


def local_peer():
    cases = {"esp": {"esp": "aes128gcm", "size": 100_000, "wifi_power_save": False}}
    run = Run("local-peer", cases, *QUICK, "--peer", "local", "--side", "client")
    was_off = wait_until(lambda: "off" in shell("iw dev wlan0 get power_save"))
    return run.finish() | {"power_save_was_off": was_off}


def bypassed():
    """Take the policies away after the verification, so that a trial goes in the clear."""
    run = Run(
        "bypassed",
        {"esp": {"esp": "aes128gcm", "size": 100_000}},
        *with_peer(),
        *QUICK,
        "--idle-window",
        "4",
    )
    assert wait_until(
        lambda: any(b'"ok"' in each.read_bytes() for each in run.folder.rglob("*.jsonl"))
    )
    keys = wait_until(keys_in_use)
    removal = "ip xfrm policy deleteall proto 6 || :; ip -n peer xfrm policy deleteall proto 6 || :"
    assert wait_until(lambda: shell(removal) or run.has_ended())
    stored = b"".join(path.read_bytes() for path in run.folder.rglob("*") if path.is_file())
    return run.finish() | {"keys": keys, "stored": stored.decode("latin-1")}


def inside_a_vpn():
    """The user's own policies protect all TCP over IPv6, and the device has a queueing rule."""
    shell(VPN)
    cases = {"none": {}, "esp": {"esp": "aes128gcm"}, "slow": {"esp": "3des", "rate": "1Mbit/s"}}
    cases = {name: {**keys, "size": 10_000} for name, keys in cases.items()}
    before = shell(STATE)
    result = Run("vpn", cases, "--check", *with_peer(), "--peer-address", "fd09::2").finish()
    result["vpn"] = [re.sub("anti-replay.*", "", each) for each in (before, shell(STATE))]
    shell(END_OF_VPN)
    return result


def interrupted():
    spy = Path("/tmp/spy/ip")
    spy.parent.mkdir()
    spy.write_text('#!/bin/sh\necho "$@" >>/tmp/spy/log\nexec /usr/bin/ip "$@"\n')
    spy.chmod(0o755)
    run, keys = mid_transfer("interrupted", path=f"{spy.parent}:{os.environ['PATH']}")
    notes = "".join(path.read_text() for path in Path("/run/energybench").iterdir())
    os.kill(run.pid, signal.SIGINT)
    result = run.finish()
    lines = spy.with_name("log").read_text()
    return result | {
        "keys": keys,
        "command_lines": lines,
        "stored": notes,
    }


def controller_lost():
    run, keys = mid_transfer("controller-lost")
    os.kill(run.pid, signal.SIGKILL)
    return run.finish() | {"keys": keys}


def agents_killed():
    run, _ = mid_transfer("agents-killed")
    agents = set(processes("python")) - {run.pid}
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in agents:
            os.kill(pid, number)
    run.finish()
    left = shell(STATE)
    next_run = Run("next", {"none": {"size": 1000}}, "--check", *with_peer())
    return next_run.finish() | {"left_by_the_kill": left}


SCENARIOS = (
    *(namespaces, peer_v4, peer_v6, interrupted, agents_killed),
    *(measured, bypassed, local_peer, inside_a_vpn, controller_lost),
)


def save_time():
    # Reading the CPU clocks 100 times a second would leave no time for anything else.
    mock.patch.multiple(sim, PERIOD_S=0.25, PERIOD_NS=250_000_000).start()
    mock.patch.object(formats, "save_page", return_value=None).start()  # a minute for each run


def play(wanted):
    save_time()
    shell(NETWORK)
    before = shell(STATE)
    for scenario in SCENARIOS:
        if wanted and scenario.__name__ not in wanted:
            continue
        start_s = time.monotonic()
        result = scenario()
        wait_until(lambda: not processes("python|charon") and shell(STATE) == before, 60)
        result |= {"before": before, "after": shell(STATE), "running": processes("python|charon")}
        (OUT / f"{scenario.__name__}.json").write_text(json.dumps(result))
        print(f"{scenario.__name__}: {time.monotonic() - start_s:.0f} s", flush=True)


if __name__ == "__main__":
    if not Path("/boot/busybox").exists() or not OUT.is_mount():
        sys.exit("this runs only inside the guest of tests/support/guest.py")
    play(sys.argv[1:])
