"""Whatever stops a run, the same command ends with the weights of an unbroken one."""

import shutil
import signal
import time

import pytest
from safetensors.torch import load_file
from torch.testing import assert_close

from reindrive.generators.lora import find_adapter

SAVE = "reindrive.training.checkpoint:save_file"
ROLLOUT = "reindrive.rl.step:roll_out"


def assert_same(run, unbroken):
    for name in ("adapter", "best"):
        assert_close(*(load_file(find_adapter(str(folder / name))) for folder in (run, unbroken)), atol=0, rtol=0)
    last = "checkpoints/step-00000004/state.safetensors"
    assert_close(load_file(run / last), load_file(unbroken / last), atol=0, rtol=0)


def steps_saved(run):
    return [int(path.name[5:]) for path in sorted((run / "checkpoints").glob("step-*"))]


def test_sigkill_at_varied_moments_loses_nothing(rl, child, unbroken, tmp_path):
    command = f"{rl} --output {tmp_path}"
    for fault, saved in [
        (("pathlib:Path.replace", 1, "SIGKILL"), []),  # with config.yaml not yet in place
        ((SAVE, 2, "tear"), [1]),
        (("reindrive.training.replicated:Replicated.step", 2, "SIGKILL"), [1, 2]),
        (("reindrive.training.checkpoint:checkpoints_in", 2, "SIGKILL"), [1, 2, 3]),  # before the oldest is deleted
        (("reindrive.rl.results:write_report", 1, "SIGKILL"), [1, 2, 3]),
    ]:
        code, log = child(command, fault)[1]()
        assert (code, steps_saved(tmp_path)) == (-signal.SIGKILL, saved), log
    assert child(command)[1]()[0] == 0
    assert_same(tmp_path, unbroken)
    assert steps_saved(tmp_path) == [3, 4]
    assert not list(tmp_path.rglob(".partial-*"))


def test_sigterm_and_ctrl_c_save_the_step_that_they_interrupt(rl, child, unbroken, tmp_path):
    command = f"{rl} --output {tmp_path} --checkpoint_every 100"
    for name, exit_code, saved in [("SIGTERM", 143, [1]), ("SIGINT", 130, [1, 2])]:
        code, log = child(command, (ROLLOUT, 1, name))[1]()
        assert (code, steps_saved(tmp_path)) == (exit_code, saved), log
        assert f"Saved step {saved[-1]}" in log and "Traceback" not in log
    assert child(command)[1]()[0] == 0
    assert_same(tmp_path, unbroken)


def test_a_full_disk_costs_one_interval_and_says_so(rl, child, unbroken, tmp_path):
    code, log = child(f"{rl} --output {tmp_path}", (SAVE, 3, "fill"))[1]()
    assert (code, steps_saved(tmp_path)) == (2, [1, 2]), log
    assert "free some space" in log and "resumes from step 2" in log and "Traceback" not in log
    assert child(f"{rl} --output {tmp_path}")[1]()[0] == 0
    assert_same(tmp_path, unbroken)


def test_a_second_run_is_kept_out_of_the_folder_until_the_first_dies(rl, child, cli, tmp_path):
    process, finish = child(f"{rl} --output {tmp_path / 'run'}", (ROLLOUT, 2, "wait"))
    while not (tmp_path / "run/checkpoints/step-00000001").exists():
        assert process.is_alive(), finish()
        time.sleep(0.1)
    assert "another run is using" in cli(*rl.split(), "--output", "run", code=2).err
    process.kill()
    finish()
    assert "Resuming" in cli(*rl.split(), "--output", "run", "--steps", 2).err


def flip_a_bit(data):
    return data[:-9] + bytes([data[-9] ^ 1]) + data[-8:]


@pytest.mark.parametrize(
    ("file", "damage"),
    [("state.safetensors", flip_a_bit), ("checkpoint.json", lambda data: data[: len(data) // 2])],
    ids=["bit", "cut"],
)
def test_a_damaged_newest_checkpoint_costs_one_interval_and_says_so(rl, cli, unbroken, tmp_path, file, damage):
    run = shutil.copytree(unbroken, tmp_path / "run")
    path = run / "checkpoints/step-00000004" / file
    path.write_bytes(damage(path.read_bytes()))
    said = cli(*rl.split(), "--output", run).err
    assert "step-00000004 is damaged" in said and "The steps after 3 run again" in said
    assert_same(run, unbroken)
