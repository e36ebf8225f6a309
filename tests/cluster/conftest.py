import multiprocessing
import os
import subprocess
import sys
from pathlib import Path

import pytest

from reindrive.cli import main

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def rl(scenarios):
    """A small run with the real judge. Two ranks do not divide its group, and its old policy trails."""
    return (
        f"rl --scenarios {scenarios} --steps 4 --group 5 --solver_steps 2 --clip.frames 5 --clip.height 48 "
        "--clip.width 80 --precision fp32 --lora.rank 4 --nft.old_decay_per_step 0.2 --reward.threshold 0.55 "
        "--checkpoint_every 1 --workers 0 --completion mirror"
    )


@pytest.fixture(scope="session")
def unbroken(rl, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken") / "run"
    assert main([*rl.split(), "--output", str(folder)]) == 0
    return folder


@pytest.fixture(scope="session")
def launch():
    """Start a script of this folder on two ranks, over loopback."""

    def start(*arguments, launcher="torchrun", ranks=2, **options):
        launchers = {
            "torchrun": f"torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node {ranks}",
            "accelerate": "accelerate.commands.launch --multi_gpu --num_processes 2 --num_machines 1 "
            "--main_process_port 0",
        }
        command = [sys.executable, "-m", *launchers[launcher].split(), *map(str, arguments)]
        environment = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, env=environment, **pipes, **options)

    return start


@pytest.fixture(scope="session")
def child(tmp_path_factory):
    """Run a command in a real process, in which `fault` strikes. They fork from one that has done the imports."""
    sys.path.insert(0, str(HERE))
    import faults

    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["reindrive.rl.train", "torch.utils.tensorboard", "av"])

    def start(command, fault=None, **environment):
        log = tmp_path_factory.mktemp("child") / "stderr"
        process = context.Process(target=faults.run, args=(command.split(), fault, log, environment))
        process.start()

        def finish():
            process.join(300)
            return process.exitcode, log.read_text()

        return process, finish

    return start
