"""Run a command with a fault: `(module:function, the call at which it strikes, what happens)`."""

import itertools
import os
import pkgutil
import resource
import signal
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

from reindrive.cli import main
from reindrive.training import Run


def strike(action, function, arguments):
    if action == "tear":  # die with half of a tensor file written
        function(*arguments)
        os.truncate(arguments[1], Path(arguments[1]).stat().st_size // 2)
        action = "SIGKILL"
    if action == "fill":  # from here on, the system refuses to write more than a little to any file
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
    elif action == "wait":
        time.sleep(300)
    else:
        os.kill(os.getpid(), getattr(signal, action))


def inject(where, call, action):
    path, _, name = where.rpartition(".") if "." in where.partition(":")[2] else where.rpartition(":")
    owner, calls = pkgutil.resolve_name(path), itertools.count(1)
    function = getattr(owner, name)

    def faulty(*arguments, **options):
        if next(calls) == call:
            strike(action, function, arguments)
        return function(*arguments, **options)

    setattr(owner, name, faulty)


def run(arguments, fault, log, environment):
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT), 2)
    os.environ.update(environment)
    if fault:
        inject(*fault)
    sys.exit(main(arguments))


def poison_second_step():
    """On the last rank alone, with a finite loss and a gradient that is not."""
    real = Run.update

    def update(run, passes, filler):
        if run.step == 2 and run.ranks.rank == 1:
            passes = [*passes, lambda: (0 * filler()).sqrt()]
        real(run, passes, filler)

    return patch.object(Run, "update", update)


if __name__ == "__main__":
    for line in Path(sys.argv[1]).read_text().splitlines():
        with poison_second_step() if "poisoned" in line else nullcontext():
            if code := main(line.split()):
                sys.exit(code)
