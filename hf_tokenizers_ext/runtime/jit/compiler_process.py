"""Compiling in a child process, which takes no turns at our GIL, prints nowhere, and may safely crash."""

import pickle
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from typing import Any

from .machine_code import KernelsUnavailable, numba_lock, plan_build

_REPLY = b"compiled "  # The prefix tells our lines from whatever else the child prints.
# The child's input ends when the parent does, however it dies. Importing torch would only cost seconds.
_CHILD_PROGRAM = """
import importlib, os, queue, sys, threading

def read():
    for line in sys.stdin:
        requests.put(line)
    os._exit(0)

requests = queue.SimpleQueue()
threading.Thread(target=read, daemon=True).start()
sys.path[:], sys.modules["torch"] = sys.argv[2:], None
importlib.import_module(sys.argv[1]).answer_requests(iter(requests.get, None))
"""


class CompilerProcess:
    """The child process that compiles. It starts with the first request."""

    def __init__(self) -> None:
        self._child: Any = None

    def compile(self, function: Callable[..., Any], arguments: Sequence[object]) -> tuple[str, bytes]:
        """The digest and the machine code of a kernel that takes no arrays."""
        request = pickle.dumps((function.__module__, function.__name__, list(map(type, arguments))))
        try:
            with numba_lock:  # Without the lock, a fork could copy pipes that `disown` does not know yet.
                child = self._child = self._child or _start_child()
            child.stdin.write(request.hex().encode() + b"\n")
            child.stdin.flush()
            reply = next((line.partition(_REPLY)[2] for line in child.stdout if _REPLY in line), b"")
        except OSError as error:
            raise KernelsUnavailable(f"no process could be started to compile them: {error}") from None
        if not reply.endswith(b"\n"):
            raise KernelsUnavailable(f"the process that compiles them ended with status {child.wait()}")
        if isinstance(result := pickle.loads(bytes.fromhex(reply.decode())), str):
            raise KernelsUnavailable(result)
        return result

    def stop(self) -> None:
        """Kill the child. Each kernel was stored as soon as it was ready, so at most one is lost."""
        with numba_lock:
            child, self._child = self._child, None
            if child:
                child.kill()
                child.wait()
                child.stdin.raw.close()
                child.stdout.raw.close()

    def disown(self) -> None:
        """Let go of the compiler after a fork. It is the parent's, and its input must end with the parent."""
        child, self._child = self._child, None
        if child:
            child.returncode = 0
            child.stdin.raw.close()


def _start_child() -> Any:
    if getattr(sys, "frozen", False) or not sys.executable:
        raise OSError("this program has no Python executable")
    flags = ["-P", "-B"] if sys.dont_write_bytecode else ["-P"]
    return subprocess.Popen(
        [sys.executable, *flags, "-c", _CHILD_PROGRAM, __name__, *map(str, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # Ctrl-C is meant for the parent, which may well go on.
    )


def answer_requests(requests: Iterable[str]) -> None:
    for request in requests:
        module, name, classes = pickle.loads(bytes.fromhex(request))
        entry_point, samples = getattr(import_module(module), name), [cls.__new__(cls) for cls in classes]
        try:
            build = plan_build(entry_point.function, entry_point.options, samples)
            result: object = build.digest, build.compile()
        except KernelsUnavailable as error:
            result = str(error)
        print(_REPLY.decode() + pickle.dumps(result).hex(), flush=True)
