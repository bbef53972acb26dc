"""Run primitive cases in the test's own process, on the system's OpenSSL."""

import contextlib
import json

from energybench.agent.workload import Context
from energybench.agent.workloads import primitive
from support.tls import system_openssl

LIBRARIES = ("openssl", "cryptography")


@contextlib.contextmanager
def prepared(algorithm, operation=None, **keys):
    params = primitive.Params(algorithm, operation, **keys)
    with contextlib.closing(primitive.prepare(params, Context(system_openssl))) as workload:
        yield workload


def observe(algorithm, operation=None, **keys):
    with prepared(algorithm, operation, **keys) as workload:
        seen = workload.verify()
        workload.operation.run(3)
        return seen


def check_cases(cli, folder, cases, *options, **keywords):
    """Put `cases`, a dict of keys by name, through --check, and return them by name."""
    tables = (
        "[[case]]\n"
        + "".join(
            f"{key} = {json.dumps(value)}\n"
            for key, value in {"name": name, "workload": "primitive", **keys}.items()
        )
        for name, keys in cases.items()
    )
    (suite := folder / "cases.toml").write_text("".join(tables))
    done = cli("run", "--suite", suite, "--check", "--json", *options, **keywords)
    return {case["name"]: case for case in json.loads(done.stdout)["cases"]}
