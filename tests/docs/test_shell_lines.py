"""The manual's lines that are more than one energybench command, run as they are written."""

import os
import subprocess
import sysconfig

import pytest

from support.manual import blocks

pytestmark = pytest.mark.extended("needs zsh, fish and jq")

# What each shell says of `energybench cal`. zsh completes only at a terminal, so it is asked which
# function it would call.
ASKING = {
    "bash": (
        ". ~/.bashrc; COMP_WORDS=(energybench cal) COMP_CWORD=1; "
        "$(complete -p energybench | grep -o '_energybench\\w*') energybench; echo $COMPREPLY",
        "calibrate",
    ),
    "zsh": (". ~/.zshrc; echo $_comps[energybench]", "_energybench_completion"),
    "fish": ("complete -C 'energybench cal'", "calibrate"),
}


def run_in(shell, script, folder):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    variables = {"HOME": str(folder), "PATH": path}
    return subprocess.run(
        [shell, "-c", script], cwd=folder, env=variables, capture_output=True, text=True
    )


def block_with(page, language, words):
    (block,) = (each for each in blocks(page, language) if words in each)
    return block


@pytest.mark.parametrize("shell", ASKING)
def test_completion_works_once_it_is_set_up(shell, tmp_path):
    lines = block_with("docs/getting-started.md", "sh", "_ENERGYBENCH_COMPLETE")
    own_lines = lines.split(f"# {shell}\n")[1].split("\n#")[0]
    assert run_in(shell, own_lines, tmp_path).returncode == 0
    question, answer = ASKING[shell]
    done = run_in(shell, question, tmp_path)
    assert done.stdout.split()[:1] == [answer], done.stderr


@pytest.mark.parametrize(("old", "new", "verdict"), [(16, 2, "true"), (2, 16, "false")])
def test_the_gate_within_one_run(old, new, verdict, tmp_path):
    for name, megabytes in (("old", old), ("new", new)):
        (tmp_path / name).mkdir()
        (tool := tmp_path / name / "tool").write_text(f"head -c {megabytes}M /dev/zero | sha256sum")
        tool.chmod(0o755)
    (tmp_path / "gate.toml").write_text(block_with("docs/reports.md", "toml", "old/tool"))
    (tmp_path / "energybench.toml").write_text('meter = "sim"\ntrials = 8\nguard = 0.1')
    done = run_in("sh", block_with("docs/reports.md", "sh", "jq -e"), tmp_path)
    assert (done.stdout.strip(), done.returncode) == (verdict, verdict == "false"), done.stderr
