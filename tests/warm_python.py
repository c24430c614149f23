"""A quick stand-in for `python -m MODULE`, for git's runs of notetree's merge driver and hooks.

Those spend most of their time on imports. So a server imports them once, and forks a process for
each run. This file is the server if it is given only a socket's path, and otherwise the client,
which hands over its arguments, working directory, environment and standard streams.
"""

# The client must start quickly, so everything else is imported where it is used.
import _socket
import marshal
import os
import sys

_PRELOADED = ("notetree_cli.app", "notetree_cli.commands.git", "notetree_cli.commands.solve")
_PRELOADED += ("notetree_plugin.solve.for_driver",)


def run_on_server(address, arguments):
    """Have the server run `python -m` with `arguments`, and return the exit code."""
    connection = _socket.socket(_socket.AF_UNIX)
    connection.connect(address)
    streams = b"".join(number.to_bytes(4, sys.byteorder) for number in (0, 1, 2))
    connection.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)])
    connection.sendall(marshal.dumps((arguments, os.getcwd(), dict(os.environ))))  # noqa: PTH109
    return connection.recv(1)[0]


def serve(address):
    """Run the clients' modules, one at a time. Print an empty line when ready for the first."""
    import gc
    import socket
    from importlib import import_module

    gc.disable()
    for module in _PRELOADED:
        import_module(module)
    gc.freeze()
    gc.enable()
    listener = socket.create_server(address, family=socket.AF_UNIX)
    print(flush=True)
    while True:
        with listener.accept()[0] as connection:
            if (child := os.fork()) == 0:
                _run_module(connection)
            code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            connection.sendall(bytes([code % 256]))


def _run_module(connection):
    """Take on a client's streams, folder and environment, run its module, and end this process."""
    import runpy
    import socket
    import traceback

    code = 1
    try:
        for number, stream in enumerate(socket.recv_fds(connection, 1, 3)[1]):
            os.dup2(stream, number)
            os.close(stream)
        # The server's own stream objects remember what kind of file they were opened on.
        sys.stdin, sys.stdout = os.fdopen(0), os.fdopen(1, "w")
        sys.stderr = os.fdopen(2, "w", buffering=1, errors="backslashreplace")
        sys.argv, folder, environment = marshal.load(connection.makefile("rb"))
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        # `runpy` warns of a module that is imported already, as the driver is.
        if not hasattr(sys.modules[sys.argv[0]], "__path__"):
            del sys.modules[sys.argv[0]]
        runpy.run_module(sys.argv[0], run_name="__main__")
    except SystemExit as ending:
        code = ending.code
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)


if __name__ == "__main__":
    if len(sys.argv) == 2:
        serve(sys.argv[1])
    else:
        os._exit(run_on_server(sys.argv[1], sys.argv[2:]))
