"""What a target may answer to a GET, mutated."""

from energybench.agent.errors import Failed
from energybench.agent.tls.http import body_bytes
from support.fuzzing import fuzz
from support.stress import time_cap

pytestmark = time_cap

ANSWERS = [
    b"HTTP/1.1 200 OK\r\nServer: a\r\nContent-Length: 11\r\n\r\nhello world",
    b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5;a=b\r\nhello\r\n1\r\n!\r\n0\r\n\r\n",
    b"HTTP/1.0 200 ok\nContent-type: text/plain\n\nup to the close",
    b"HTTP/1.1 204 No Content\r\n\r\n",
]


def test_answers_of_web_servers():
    def parse(answer):
        assert 0 <= body_bytes(answer, "a.test/") < len(answer)

    fuzz(parse, ANSWERS, 3000, Failed)
