import contextlib
import socket
import time

import pytest

from energybench.errors import MeterError
from energybench.power.clock import VirtualClock
from energybench_meters.emulators import vxi11
from energybench_meters.transports import visa
from energybench_meters.transports.visa import MAX_REPLY_BYTES, NoAnswer, VisaLink
from support.wired import Bus, ScriptedInstrument


@pytest.mark.parametrize(
    ("resource", "backend", "cure"),
    [("22", "@py", "write it like GPIB0::22::INSTR"), ("22", "@absent", "give backend=@py")],
)
def test_what_cannot_be_opened(resource, backend, cure):
    with pytest.raises(MeterError, match=cure):
        VisaLink(resource, backend)


def test_an_instrument_that_refuses_the_connection():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(MeterError, match="check that the instrument is on"):
            VisaLink(f"TCPIP0::127.0.0.1,{closed.getsockname()[1]}::INSTR", "@py").query("ID?")


def test_a_reply_ends_at_a_line_feed_but_binary_data_does_not():
    script = ScriptedInstrument([("A?", b"one\r\n\n\n\n\n"), ("B?", b"x" * 5000)])
    link = Bus(script, VirtualClock()).connect()
    assert link.query("A?") == "one"
    assert link.read_count(4) == b"\n\n\n\n"
    assert len(link.query("B?")) == MAX_REPLY_BYTES


@pytest.fixture
def through_gateway():
    with contextlib.ExitStack() as stack:
        yield lambda instrument: stack.enter_context(
            contextlib.closing(VisaLink(vxi11.serve(instrument, stack), "@py"))
        )


def test_pyvisa_py_keeps_its_whole_time_out_for_each_piece_of_a_long_read(through_gateway):
    class Slow(ScriptedInstrument):
        def talk(self, count, stop_at_lf, timeout_s):
            timeouts_s.append(timeout_s)
            time.sleep(0.01)
            return super().talk(count, stop_at_lf, timeout_s)

    curve, timeouts_s = bytes(range(256)) * 79, []
    link = through_gateway(Slow([("CURVE?", curve)]))
    link.write("CURVE?")
    assert link.read_count(len(curve)) == curve
    assert min(timeouts_s) > 2


def test_silence_behind_a_gateway(through_gateway, monkeypatch):
    monkeypatch.setattr(visa, "TIMEOUT_S", 0.05)
    with pytest.raises(NoAnswer):
        through_gateway(ScriptedInstrument([("ID?", None)])).query("ID?")
