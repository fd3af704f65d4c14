"""Run code that may hang or crash in a process of its own, so that it costs one run and no worker.

Any worker of the runner can do so: a local thread, or a Dask task.
"""

import os
import pickle
import queue
import subprocess
import sys
import threading
import time
import traceback
import uuid
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from bmdp_gym.experiments.provenance import UNKNOWN, Workplace, watch_inputs
from decoders.support.parallel import is_abandoned

# One thread each makes times and results the same for any number of workers. A dumb terminal
# keeps their progress bars off the caller's.
ENVIRONMENT = {"TERM": "dumb"} | {
    f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")
}
SERVER = f"import sys; sys.path[:0] = sys.argv[1:]; from {__name__} import serve; serve()"
# The keeper's input closes however its parent ends. It then kills the sandbox and all that it has
# started, which no thread in there could do while compiled code holds the GIL.
KEEPER = "import os, sys; sys.stdin.read(); getattr(os, 'killpg', os.kill)(int(sys.argv[1]), 9)"
GLANCE_SECONDS, IDLE_SECONDS, EXIT_SECONDS = 0.1, 3, 2
TIMED_OUT, CRASHED = "it ran past the time limit", "its process died, perhaps for lack of memory"

# `guard(seconds, fallback)`: from now on the call has so long, and gives that if it is stopped.
Guard = Callable[[float, Any], None]


class Answer(NamedTuple):
    """What a call gave, why it was `stopped` if it was, and the stamps of all that it used."""

    value: Any
    stopped: str
    inputs: dict[str, str]


@dataclass(frozen=True)
class Isolation:
    """Makes calls in sandboxes, which those of one group share. It can be sent to workers."""

    workplace: Workplace = field(default_factory=Workplace.here)
    token: uuid.UUID = field(default_factory=uuid.uuid4)

    def call(self, group: Hashable, function: Callable[..., Any], *arguments: Any) -> Answer:
        """`function(*arguments, guard)`. A crash may be a kill, so it gets a second try."""
        for _ in range(2):
            sandbox = _taken((self, group)) or _Sandbox(self.workplace)
            try:
                answer = sandbox.call(function, arguments)
            except BaseException:
                sandbox.close(0)
                raise
            if answer.stopped:
                sandbox.close(0)
            else:
                _keep((self, group), sandbox)
            if answer.stopped != CRASHED:
                break
        return answer

    def close(self) -> None:
        """End the sandboxes of this process now. On a cluster they end once they are idle."""
        for key, _ in list(_IDLE.values()):
            if key[0] == self and (sandbox := _taken(key)):
                sandbox.close(EXIT_SECONDS)


class _Sandbox:
    def __init__(self, workplace: Workplace) -> None:
        apart: Any = {"stdin": subprocess.PIPE, "start_new_session": True}
        self.process = subprocess.Popen(
            [sys.executable, "-c", SERVER, *workplace.paths],
            stdout=subprocess.PIPE,
            cwd=workplace.folder if Path(workplace.folder).is_dir() else None,
            env=os.environ | ENVIRONMENT,
            **apart,
        )
        keeper = [sys.executable, "-ISc", KEEPER, str(self.process.pid)]
        self.keeper = subprocess.Popen(keeper, stderr=subprocess.DEVNULL, **apart)
        self.workplace, self.inputs = workplace, dict[str, str]()
        self.messages: queue.SimpleQueue = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=[self.process.stdout], daemon=True).start()

    def call(self, function: Callable[..., Any], arguments: tuple) -> Answer:
        requests: Any = self.process.stdin
        with suppress(OSError):  # it has died, which shows below
            pickle.dump((function, arguments), requests)
            requests.flush()
        deadline, fallback = float("inf"), None
        while not is_abandoned():
            try:
                kind, sent_at, content = self.messages.get(timeout=GLANCE_SECONDS)
            except queue.Empty:
                kind, sent_at = "silence", time.monotonic()
            if sent_at > deadline:
                return Answer(fallback, TIMED_OUT, dict(self.inputs))
            if kind == "used":
                name = self.workplace.portable(content[0])
                stamp = self.workplace.stamp(name, content[1])
                self.inputs[name] = stamp if self.inputs.get(name, stamp) == stamp else UNKNOWN
            elif kind == "guard":
                deadline, fallback = sent_at + content[0], content[1]
            elif kind == "returned":
                return Answer(content, "", dict(self.inputs))
            elif kind == "raised":
                raise content
            elif self.process.poll() is not None:
                return Answer(fallback, CRASHED, dict(self.inputs))
        raise InterruptedError("the run is no longer wanted")

    def close(self, seconds: float) -> None:
        """Give the process so long to leave by itself."""
        with suppress(OSError, subprocess.TimeoutExpired):
            self.process.stdin.close()  # type: ignore[union-attr]
            self.process.wait(seconds)
        self.keeper.communicate()
        self.process.kill()  # in case that the keeper was killed first
        self.process.wait()

    def _listen(self, replies: Any) -> None:
        with replies, suppress(EOFError, pickle.UnpicklingError):
            while True:
                self.messages.put(pickle.load(replies))


_IDLE: dict[_Sandbox, tuple[Any, threading.Timer]] = {}


def _keep(key: Hashable, sandbox: _Sandbox) -> None:
    """Keep a sandbox for a while, since its imports take seconds."""

    def expire() -> None:
        if _IDLE.pop(sandbox, None):
            sandbox.close(EXIT_SECONDS)

    timer = threading.Timer(IDLE_SECONDS, expire)
    timer.daemon, _IDLE[sandbox] = True, (key, timer)
    timer.start()


def _taken(key: Hashable) -> _Sandbox | None:
    for sandbox, (its_key, _) in list(_IDLE.items()):
        if its_key == key and (kept := _IDLE.pop(sandbox, None)):  # only one thread gets it
            kept[1].cancel()
            return sandbox
    return None


def serve() -> None:
    """The main function of a sandbox. What its code prints goes to standard error."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout, sys.argv = sys.stderr, sys.argv[:1]

    def send(kind: str, content: Any) -> None:
        with suppress(OSError, ValueError):  # nobody listens any longer
            replies.write(pickle.dumps((kind, time.monotonic(), content)))
            replies.flush()

    watch_inputs(lambda name: send("used", (name, time.time())))
    while requests.peek(1):
        function, arguments = pickle.load(requests)
        try:
            send("returned", function(*arguments, lambda *terms: send("guard", terms)))
        except Exception as error:  # whose class the worker may not know
            plain = ValueError(str(error) if type(error) is ValueError else described(error))
            plain.add_note(traceback.format_exc())
            send("raised", plain)


def described(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())
