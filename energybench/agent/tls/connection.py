"""The order in which the two ends of a connection act. An end that is None runs elsewhere."""

from collections.abc import Callable
from dataclasses import dataclass

from ..errors import Failed
from ..tape import Argument, Tape
from .ends import End, Opening, TlsEnd

_MAX_TURNS = 8
_DONE = object()


@dataclass
class Connection:
    client: End | None
    server: End | None
    foreign: bool = False  # the server is not ours, and may hang up without close_notify

    @property
    def ends(self) -> list[End]:
        return [end for end in (self.client, self.server) if end]

    def open(self, tape: Tape, opening: Opening) -> None:
        """Connect and shake hands. Two ends in one thread take turns; one alone blocks."""
        for end in self.ends:
            tape.label(end.role)
            end.wire.open(tape)
        takes_turns = len(self.ends) == 2
        ends = [end for end in self.ends if isinstance(end, TlsEnd)]
        waiting = {end: end.handshake(tape, opening, takes_turns) for end in ends}
        for turn in range(_MAX_TURNS):
            for end in list(waiting):
                tape.label(end.role)
                if takes_turns and (turn or end is self.server):
                    end.wire.await_data(tape)  # a busy kernel delivers late, even on loopback
                if next(waiting[end], _DONE) is _DONE:
                    del waiting[end]
            if not waiting:
                return
        raise Failed("both ends of the handshake wait for the other", "try another library")

    def carry(self, tape: Tape, upward: bool, content: Argument, size: int) -> None:
        """Move one record, or one write of a plain connection."""
        sender, receiver = self.by_direction(upward)
        if sender:
            tape.label(sender.role)
            sender.write(tape, content, size)
        if receiver:
            tape.label(receiver.role)
            receiver.read(tape, size, expect=size)

    def by_direction(self, upward: bool) -> tuple[End | None, End | None]:
        """Return the sender and the receiver."""
        return (self.client, self.server) if upward else (self.server, self.client)

    def close(self, tape: Tape, client_first: bool, inspect: Callable[[], None]) -> None:
        """Exchange close_notify, call `inspect` while the ends still exist, and hang up."""
        first, second = self.by_direction(client_first)
        if first:
            tape.label(first.role)
            first.say_goodbye(tape, must_arrive=True)
        if second:
            tape.label(second.role)
            second.hear_goodbye(tape)
            second.say_goodbye(tape, must_arrive=not self.foreign)
        if first:
            tape.label(first.role)
            first.hear_goodbye(tape)
        inspect()
        for end in reversed(self.ends):
            tape.label(end.role)
            end.free(tape)
            # A plain server of another's waits for a request, or has just sent its answer.
            awaits = not self.foreign or not (client_first or isinstance(end, TlsEnd))
            end.wire.close(tape, await_other=end is self.client and awaits)

    def recover(self) -> None:
        for end in self.ends:
            end.wire.recover()
