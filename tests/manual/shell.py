"""Runs the manual's shell examples in bash, with `hftok` answered by this process.

A new `hftok` process would spend seconds on imports. Here bash still does the quoting, the variables, the
pipes and the redirections, and `hftok` is a shell function that hands its arguments over to us.
"""

import io
import os
import re
import shlex
import socket
import subprocess
import sys
from contextlib import chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import typer

from hf_tokenizers_ext.cli import app

_HFTOK = r"""
set -euo pipefail
hftok() {{
    printf '%s\0' "$PWD" "$@" >{folder}/call
    env -0 >{folder}/environment
    echo >&{socket}
    read -r _ <&{socket}
    cat {folder}/output || true # `head` may stop reading.
}}
"""


def run(script):
    """Run in the current folder. The first command that fails raises an error."""
    ours, theirs = socket.socketpair()
    with TemporaryDirectory() as folder, ours, theirs:
        prelude = _HFTOK.format(folder=shlex.quote(folder), socket=theirs.fileno())
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        bash = subprocess.Popen(
            ["bash", "-c", prelude + script],
            stdin=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            env=os.environ | {"PATH": path},
        )
        theirs.close()
        try:
            while ours.recv(1):
                _answer(Path(folder))
                ours.sendall(b"\n")
        except BaseException:
            bash.kill()
            raise
        finally:
            status = bash.wait()
    assert status == 0, f"status {status} from:\n{script}"


def _answer(folder):
    directory, *arguments = _fields(folder / "call")
    environment = dict(variable.split("=", 1) for variable in _fields(folder / "environment"))
    output = io.StringIO()
    with chdir(directory), patch.dict(os.environ, environment, clear=True), redirect_stdout(output):
        status = app(arguments, prog_name="hftok", standalone_mode=False)
    (folder / "output").write_text(output.getvalue(), encoding="utf-8")
    assert not status, f"status {status} from: hftok {shlex.join(arguments)}"


def _fields(file):
    return os.fsdecode(file.read_bytes()).split("\0")[:-1]


def parse(script):
    """Check the syntax of a script that cannot run here, and the options of each `hftok` command in it."""
    subprocess.run(["bash", "-n", "-c", script], check=True)
    commands = typer.main.get_command(app).commands
    for line in script.replace("\\\n", " ").splitlines():
        for call in re.findall(r"(?<![\w/.-])hftok +(\w.*?)(?= [|>&;#]|$)", line):
            name, *arguments = shlex.split(call)
            commands[name].make_context(name, arguments)
