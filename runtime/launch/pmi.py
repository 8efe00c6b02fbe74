"""Joins ranks that a shell script starts one by one, as scripts for Ascend machines do.

MPICH finds its peers through a launcher that speaks PMI, a line-based protocol for swapping
addresses. With no launcher, the first rank starts this file as a small server in the job's private
folder. The server also does the launcher's other duty: when a rank is lost, it ends the rest.
"""

import fcntl
import os
import secrets
import selectors
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from gradloom.runtime.system.job import RENDEZVOUS_FOLDER, Job

_LINGER_SECONDS = 30
"""How long a failed job's server waits for ranks that have yet to arrive."""
_REPLIES = {
    "init": "response_to_init pmi_version=1 pmi_subversion=1 rc=0",
    "get_maxes": "maxes kvsname_max=256 keylen_max=64 vallen_max=1024 rc=0",
    "get_appnum": "appnum appnum=0 rc=0",
    # MPICH names its shared memory after this.
    "get_my_kvsname": f"my_kvsname kvsname=gradloom_{secrets.token_hex(8)} rc=0",
    "put": "put_result rc=0",
    "finalize": "finalize_ack",
}


def enter(job: Job) -> None:
    """Connect, and tell MPI to use the connection."""
    connection = _connect(job)
    connection.sendall(f"cmd=arrive pid={os.getpid()} rank={job.rank}\n".encode())
    os.environ.update(
        PMI_FD=str(connection.detach()), PMI_RANK=str(job.rank), PMI_SIZE=str(job.size)
    )
    os.environ["MPI_LOCALRANKID"] = str(job.rank)


def call_off(job: Job) -> None:
    """For a rank that fails before it has entered."""
    with suppress(OSError), _connect(job) as connection:
        connection.sendall(f"cmd=arrive pid=0 rank={job.rank}\n".encode())


def _connect(job: Job) -> socket.socket:
    folder = Path(os.environ[RENDEZVOUS_FOLDER])
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.stat().st_uid != os.geteuid():
        raise PermissionError(f"{folder} belongs to another user")
    connection, address = socket.socket(socket.AF_UNIX), str(folder / "socket")
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if connection.connect_ex(address):
            _start_server(address, job.size)
            connection.connect(address)
    return connection


def _start_server(address: str, size: int) -> None:
    Path(address).unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen(size)
        command = [sys.executable, "-I", "-m", __name__, str(listener.fileno()), str(size)]
        quiet = subprocess.DEVNULL
        server = subprocess.Popen(command, pass_fds=[listener.fileno()], stdin=quiet, stdout=quiet)
        server.returncode = 0  # It ends by itself, with the job.


class _Server:
    def __init__(self, listener: socket.socket, size: int) -> None:
        self._listener, self._size = listener, size
        self._events = selectors.DefaultSelector()
        self._events.register(listener, selectors.EVENT_READ)
        self._unread: dict[socket.socket, bytes] = {}
        self._running: dict[socket.socket, tuple[int, str]] = {}
        self._at_barrier: list[socket.socket] = []
        self._values = {"PMI_process_mapping": f"(vector,(0,1,{size}))"}
        self._arrivals = 0
        self._failed_at: float | None = None

    def serve(self) -> None:
        while self._unread or self._arrivals < self._size:
            if self._failed_at and time.monotonic() > self._failed_at + _LINGER_SECONDS:
                return
            for key, _ in self._events.select(1):
                if key.fileobj is self._listener:
                    self._accept()
                else:
                    self._read(key.data)
            for process, _ in self._running.values() if self._failed_at else ():
                with suppress(ProcessLookupError):
                    os.kill(process, signal.SIGKILL)

    def _accept(self) -> None:
        connection, _ = self._listener.accept()
        self._events.register(connection, selectors.EVENT_READ, connection)
        self._unread[connection] = b""
        self._arrivals += 1
        if self._arrivals == self._size:
            # The script's next job gets a server of its own.
            folder = Path(self._listener.getsockname()).parent
            self._events.unregister(self._listener)
            self._listener.close()
            shutil.rmtree(folder, ignore_errors=True)

    def _read(self, connection: socket.socket) -> None:
        data = b""
        with suppress(OSError):
            data = connection.recv(1 << 16)
            *lines, self._unread[connection] = (self._unread[connection] + data).split(b"\n")
            for line in lines:
                self._answer(connection, dict(x.partition("=")[::2] for x in line.decode().split()))
        if not data:
            self._events.unregister(connection)
            del self._unread[connection]
            if lost := self._running.pop(connection, None):
                self._fail(f"rank {lost[1]} ended before the job did")

    def _fail(self, reason: str) -> None:
        if not self._failed_at:
            self._failed_at = time.monotonic()
            print(f"gradloom: {reason}; ending all ranks", file=sys.stderr, flush=True)

    def _answer(self, connection: socket.socket, request: dict[str, str]) -> None:
        command, reply, listeners = request["cmd"], _REPLIES.get(request["cmd"]), [connection]
        if command == "arrive":
            if request["rank"] in (rank for _, rank in self._running.values()):
                self._fail(f"two processes have RANK_ID={request['rank']}")
            if process := int(request["pid"]):
                self._running[connection] = process, request["rank"]
            else:
                self._fail(f"rank {request['rank']} failed")
        elif command == "abort":
            self._fail(f"rank {self._running.pop(connection)[1]} failed")
            connection.shutdown(socket.SHUT_RDWR)
        elif command == "finalize":
            del self._running[connection]
        elif command == "put":
            self._values[request["key"]] = request["value"]
        elif command == "get":
            value = self._values.get(request["key"])
            reply = f"get_result rc=0 value={value}" if value else "get_result rc=1 msg=unknown"
        elif command == "get_universe_size":
            reply = f"universe_size size={self._size} rc=0"
        elif command == "barrier_in":
            self._at_barrier.append(connection)
            if len(self._at_barrier) == self._size:
                reply, listeners, self._at_barrier = "barrier_out rc=0", self._at_barrier, []
        for listener in listeners if reply else ():
            listener.sendall(f"cmd={reply}\n".encode())


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _Server(socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2])).serve()
