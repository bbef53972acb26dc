"""`probe` against Python's `ssl`, and against servers that misbehave."""

import itertools
import json
import socket
import ssl
import sys
import time
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from energybench.errors import EnergybenchError, InputError
from energybench.survey import dialer
from energybench.survey.dialer import Dialer, Target
from energybench.survey.sessions import read_roots
from support.surveyed import (
    SUITES_13,
    der_bytes,
    left_open,
    probed,
    python_context,
    self_signed,
    serving,
    speak_tls,
)

SUITES_12 = ["ECDHE-ECDSA-AES128-GCM-SHA256", "ECDHE-ECDSA-AES256-SHA"]


@pytest.fixture
def files(tmp_path):
    return self_signed(tmp_path)


@pytest.fixture
def good(files):
    return speak_tls(python_context(files, ":".join(SUITES_12)))


def test_it_finds_what_the_server_is_set_to(files, good):
    with serving(good) as server:
        data = probed(server.port, files.ca)
    assert data["protocols"] == ["1.2", "1.3"]
    assert sorted(data["ciphers"]["1.2"]) == SUITES_12
    assert set(data["ciphers"]["1.3"]) == SUITES_13
    assert data["groups"] == ["P-256"]
    assert data["resumption_by_protocol"] == {"1.2": True, "1.3": True}
    assert data["certificate"]["key"] == "ecdsa-p256"
    assert data["certificate"]["chain_bytes"] == der_bytes(files.chain)
    assert (data["trusted"], data["warnings"]) == (True, [])
    assert data["connections"] == server.connections
    # Whether it would take another curve cannot be told from outside.
    assert list(left_open(data)) == ["further ECDHE groups of TLS 1.2"]


def test_a_retry_still_reveals_the_chain_and_no_ticket_means_no_resumption(files):
    context = python_context(files, curve="secp521r1")
    context.minimum_version, context.num_tickets = ssl.TLSVersion.TLSv1_3, 0
    with serving(speak_tls(context)) as server:
        data = probed(server.port)
    assert (data["protocols"], data["groups"]) == (["1.3"], ["P-521"])
    assert data["certificate"]["chain_bytes"] == der_bytes(files.chain)
    assert data["resumption"] is False
    assert [each["code"] for each in data["warnings"]] == ["untrusted"]


def test_a_server_that_wants_a_certificate_leaves_resumption_untested(files):
    context = python_context(files)
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(files.ca)
    with serving(speak_tls(context)) as server:
        data = probed(server.port, files.ca)
    assert data["asks_for_client_certificate"] is True
    assert data["resumption_by_protocol"] == {"1.2": None, "1.3": None}
    assert data["resumption"] is None


@pytest.mark.parametrize("limit", [1, 5, 10])
def test_what_the_limit_cuts_off_is_untested(good, limit):
    with serving(good) as server:
        data = probed(server.port, max_connections=limit)
    assert server.connections == data["connections"] == limit
    assert "--max-connections" in left_open(data)["further suites of TLS 1.3"]
    assert data["resumption"] is not False
    assert "1.2" in data["protocols"] or "TLS 1.2" in left_open(data)


def test_a_server_that_starts_to_hang_up_is_not_said_to_lack_anything(good):
    count = itertools.count()
    with serving(lambda link: good(link) if next(count) < 1 else None) as server:
        data = probed(server.port)
    assert data["protocols"] == ["1.3"]
    assert {"TLS 1.2", "TLS 1.0", "further suites of TLS 1.3"} <= left_open(data).keys()
    assert data["resumption"] is None


def test_a_server_that_refuses_by_hanging_up_is_understood(good):
    def handle(link):
        if link.recv(11, socket.MSG_PEEK | socket.MSG_WAITALL)[9:] == b"\3\3":
            good(link)

    with serving(handle) as server:
        data = probed(server.port)
    assert data["protocols"] == ["1.2", "1.3"]
    assert not {"TLS 1.0", "TLS 1.1"} & left_open(data).keys()


def answering(text):
    def handle(link):
        link.recv(4096)
        link.sendall(text)

    return handle


def stall(link):
    while link.recv(4096):
        pass


def trickle(link):
    for byte in b"\x16\x03\x03\x10\x00" + bytes(1000):
        link.sendall(bytes([byte]))
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("handle", "words", "connections"),
    [
        (answering(b"HTTP/1.1 400 Bad Request\r\n"), "does not speak TLS.*HTTP/1.1 400", 1),
        (answering(b""), "closed the connection during the handshake", 4),
        (answering(b"\x16\x03\x03\x00\x50\x02\x00"), "closed the connection", 4),
        (answering(b"\x16\x03\x03\x00\x04\x02\x00\x00\x00"), "malformed TLS", 4),
        (answering(b"\x15\x03\x03\x00\x02\x02\x70"), "unrecognized_name.*--sni", 4),
        (stall, r"stalled.*0\.3 s.*--timeout", 1),
        (trickle, "stalled", 1),
    ],
)
def test_bad_servers_get_cause_and_cure(handle, words, connections):
    timeout_s = 0.3 if "stalled" in words else 20
    with serving(handle) as server, pytest.raises(EnergybenchError, match=words):
        probed(server.port, timeout_s=timeout_s)
    assert server.connections == connections


def test_a_closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(EnergybenchError, match=r"cannot connect to 127\.0\.0\.1"):
            probed(unused.getsockname()[1])


@pytest.mark.parametrize(
    ("made", "code", "words"),
    [
        ({"years": (2019, 2021)}, "expired", "expired on 2021-01-01"),
        ({"years": (2048, 2049)}, "not-yet-valid", "not valid until 2048-01-01"),
        ({"name": "other.example"}, "name-mismatch", "for other.example, not 127.0.0.1"),
    ],
)
def test_bad_certificates_are_named_and_the_probe_goes_on(tmp_path, made, code, words):
    files = self_signed(tmp_path, **made)
    with serving(speak_tls(python_context(files))) as server:
        data = probed(server.port, files.ca)
    (warning,) = data["warnings"]
    assert warning["code"] == code
    assert words in warning["message"]
    assert data["protocols"] == ["1.2", "1.3"]


@pytest.mark.parametrize(
    "made",
    [{"name": "other.example"}, {"name": None, "subject": "other.example"}],
    ids=["alternative-name", "common-name-only"],
)
def test_the_name_is_sent_and_checked(tmp_path, made):
    files, asked = self_signed(tmp_path, **made), set()
    context = python_context(files)
    context.sni_callback = lambda _, name, __: asked.add(name)
    with serving(speak_tls(context)) as server:
        assert probed(server.port, files.ca, sni="other.example")["warnings"] == []
    assert asked == {"other.example"}


@pytest.mark.parametrize(
    ("address", "asked_per_s", "waits_s"),
    [("192.0.2.1", None, [0, 0.2, 0.2]), ("::1", None, []), ("127.0.0.1", 2, [0, 0.5, 0.5])],
)
def test_the_pace(monkeypatch, address, asked_per_s, waits_s):
    waited_s = []
    clock = SimpleNamespace(monotonic=lambda: 100 + sum(waited_s), sleep=waited_s.append)
    monkeypatch.setattr(dialer, "time", clock)
    paced = Dialer(Target("localhost", 1), max_connections_per_s=asked_per_s)
    for _ in range(3):
        paced.take_turn(address)  # opens no socket
    assert waited_s == pytest.approx(waits_s)


def test_targets():
    assert Target.parse("https://example.org/") == Target("example.org", 443)
    assert str(Target.parse("[::1]:8443")) == "[::1]:8443"
    for text in ("", "a b", "a:0", "a:99999", "a/path", "http://a", "a..b", "::1", "a" * 64):
        with pytest.raises(InputError, match="does not name a host"):
            Target.parse(text)


def test_roots_are_read_as_editors_save_them(files, tmp_path):
    pem, path = Path(files.ca).read_text(), tmp_path / "root"
    indented = "my root\n" + "".join(f"  {line} \r\n" for line in pem.splitlines())
    for content in (ssl.PEM_cert_to_DER_cert(pem), indented.encode("utf-16"), indented.encode()):
        path.write_bytes(content)
        assert read_roots(path) == pem
    with pytest.raises(InputError, match="no readable certificate"):
        read_roots(Path(files.key))


def test_a_servers_text_stays_text(cli, tmp_path):
    files = self_signed(tmp_path, "x\x1b[2J\nerror: no", subject='[red]a\x1b]0;b\x07"{c}')
    with serving(speak_tls(python_context(files))) as server:
        done = cli("probe", f"127.0.0.1:{server.port}", "--write-suite", "s.toml")
    assert "\x1b" not in done.stdout + done.stderr
    assert "[red]a\\x1b" in done.stdout
    assert "for x\\x1b[2J\\nerror: no, not 127.0.0.1" in done.stderr
    assert "red" not in (tmp_path / "s.toml").read_text()
    assert "exists" in cli("probe", "127.0.0.1:1", "--write-suite", "s.toml", status=2).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="the agent runs on Linux")
@pytest.mark.parametrize("more", [[], ["--http-path", '/a"b\\{c}']], ids=["handshake", "page"])
def test_the_written_suite_runs(cli, tmp_path, files, good, more):
    ca = tmp_path / 'the "root" {x} \\ é.pem'
    ca.write_text(Path(files.ca).read_text())
    with serving(good) as server:
        target = f"127.0.0.1:{server.port}"
        cli("probe", target, "--ca-file", ca.name, "--write-suite", "s.toml", "--json", *more)
        cases = json.loads(cli("run", "--suite", "s.toml", "--check", "--json").stdout)["cases"]
    written = tomllib.loads((tmp_path / "s.toml").read_text(encoding="utf-8"))["defaults"]
    assert written.get("http_path") == (more[1] if more else None)
    assert {case["status"] for case in cases} == {"ok"}
    assert {case["negotiated"]["cipher"] for case in cases} == SUITES_13 | set(SUITES_12)
    resumed = [case["negotiated"]["tls"] for case in cases if case["negotiated"]["resumed"]]
    assert resumed == ["1.3", "1.2"]


@pytest.mark.extended("takes seconds")
def test_the_written_suite_offers_the_curve_of_the_certificate(cli, tmp_path):
    files = self_signed(tmp_path, curve=ec.SECP521R1())
    context = python_context(files, curve=None)
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    with serving(speak_tls(context)) as server:
        cli("probe", f"127.0.0.1:{server.port}", "--ca-file", files.ca, "--write-suite", "s.toml")
        cases = json.loads(cli("run", "--suite", "s.toml", "--check", "--json").stdout)["cases"]
    assert {case["negotiated"]["key"] for case in cases} == {"ecdsa-p521"}
    assert "P-521" in {case["negotiated"]["group"] for case in cases}
