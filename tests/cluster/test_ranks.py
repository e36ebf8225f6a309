"""Any number of ranks, and either back end, gives what one process gives."""

import json
import shutil
import signal
import socket
import time
from pathlib import Path

import pytest
import torch
from datasets import load_from_disk
from safetensors.torch import load_file

from reindrive.cli import main
from reindrive.config.ranks import Ranks
from reindrive.generators.lora import find_adapter
from reindrive.media import read_video

SCRIPT = Path(__file__).with_name("faults.py")
SFT_WEIGHTS = "model/transformer/diffusion_pytorch_model.safetensors"
ZERO = "--distributed deepspeed"


def flat(path, only=""):
    return torch.cat([value.flatten().float() for name, value in sorted(load_file(path).items()) if only in name])


def distance(run, other):
    """Relative, over the half of the adapter that starts at zero and so is all update."""
    mine, theirs = (flat(find_adapter(str(folder)), "lora_B") for folder in (run, other))
    assert theirs.norm() > 0
    return float((mine - theirs).norm() / theirs.norm())


@pytest.fixture(scope="module")
def commands(rl, stored_street, scenarios):
    sft = f"sft --scenes {stored_street} synthetic:2 --steps 3 --batch 3 --clips.per_scene 2 --clips.variants 1 "
    sft += "--clip.frames 5 --clip.height 32 --clip.width 48 --precision fp32 --warmup_steps 0 --workers 0"
    small = "--precision fp32 --workers 0 --completion mirror --solver_steps 2"
    tiny = "--architecture.backbone test_vit --architecture.pretrained false --architecture.crop_px 32"
    return {
        "rl": rl,
        "sft": sft,
        "waves": f"{rl} --steps 2 --group 3 --groups_per_step 3",
        "generate": f"generate --scenarios {scenarios} {small}",
        "triplets": f"triplets --scenes {stored_street} synthetic:2 --clips_per_scene 2 --crops_per_clip 4 {small}",
        "judge": f"judge {tiny} --architecture.layers [1] --steps 3 --batch 3 --precision fp32 --adam_epsilon 1e-5",
    }


@pytest.fixture(scope="module")
def ranked(commands, launch, tmp_path_factory):
    """The folder in which two ranks ran all of these. One launch serves them all, since starting is what is slow."""
    folder, (rl, sft, waves, generate, triplets, judge) = tmp_path_factory.mktemp("ranked"), commands.values()
    lines = [
        f"{rl} --output rl-ddp --micro_batch 2",
        f"{rl} --output rl-zero {ZERO} --micro_batch 1",
        f"{rl} --output rl-mixed --steps 1",
        f"{rl} --output rl-mixed --steps 2 {ZERO}",
        f"{waves} --output waves-zero {ZERO}",
        f"{sft} --output sft-ddp --cache cache",
        f"{sft} --output sft-zero2 --cache cache {ZERO} --micro_batch 1",
        f"{sft} --output sft-zero3 --cache cache {ZERO} --zero_stage 3 --steps 2 --gradient_checkpointing true",
        f"{sft} --output sft-zero3 --cache cache {ZERO} --zero_stage 3 --micro_batch 1",
        f"{generate} --output videos",
        f"{triplets} --output triplets",
        f"{judge} --triplets triplets --output judge-ddp",
        f"{judge} --triplets triplets --output judge-zero {ZERO}",
        f"{sft} --output poisoned-ddp --cache cache --steps 2 --checkpoint_every 1",
        f"{sft} --output poisoned-zero --cache cache --steps 2 --checkpoint_every 1 {ZERO}",
    ]
    (folder / "commands").write_text("\n".join(lines))
    process = launch(SCRIPT, "commands", launcher="accelerate", cwd=folder)
    errors = process.communicate(timeout=800)[1]
    assert process.returncode == 0, errors
    return folder


@pytest.mark.parametrize("name", ["rl-ddp", "rl-zero"])
def test_two_ranks_give_the_adapter_and_the_evaluation_of_one_process(ranked, unbroken, name):
    print(name, distance(ranked / name, unbroken))
    assert distance(ranked / name, unbroken) < 1e-4
    mine, theirs = (json.loads((run / "summary.json").read_text()) for run in (ranked / name, unbroken))
    assert mine["after"] == pytest.approx(theirs["after"], abs=1e-3)
    assert theirs["tied_groups"] == 0


@pytest.mark.parametrize("size", [1, 3])
def test_so_does_any_micro_batch(rl, unbroken, tmp_path, size):
    assert main([*rl.split(), "--output", str(tmp_path), "--micro_batch", str(size)]) == 0
    print(size, distance(tmp_path, unbroken))
    assert distance(tmp_path, unbroken) < 1e-4


def test_groups_per_step_sets_the_work_when_groups_straddle_ranks(commands, ranked, tmp_path):
    assert main([*commands["waves"].split(), "--output", str(tmp_path)]) == 0
    assert distance(ranked / "waves-zero", tmp_path) < 1e-4


def test_a_run_goes_from_two_ddp_ranks_to_two_zero_ranks_to_one_process(rl, ranked, unbroken, tmp_path):
    shutil.copytree(ranked / "rl-mixed", tmp_path / "run")
    assert main([*rl.split(), "--output", str(tmp_path / "run")]) == 0
    assert distance(tmp_path / "run", unbroken) < 1e-4
    stored = [
        set(load_file(run / "checkpoints/step-00000004/state.safetensors")) for run in (ranked / "rl-zero", unbroken)
    ]
    assert stored[0] == stored[1]
    assert all("lora_" in name for name in stored[0])


def test_fine_tuning_is_the_same_under_ddp_zero_2_and_a_resumed_zero_3(commands, ranked, nano, tmp_path):
    assert main([*commands["sft"].split(), "--output", str(tmp_path)]) == 0
    start = torch.cat([value.flatten() for _, value in sorted(nano.network.state_dict().items())])
    update = flat(tmp_path / SFT_WEIGHTS) - start
    for name in ("sft-ddp", "sft-zero2", "sft-zero3"):
        print(name, miss := (flat(ranked / name / SFT_WEIGHTS) - start - update).norm() / update.norm())
        assert miss < 1e-4
    assert len(list((ranked / "cache").iterdir())) == 2


def test_generate_triplets_and_judge_give_on_two_ranks_what_they_give_on_one(commands, ranked, cli, tmp_path):
    cli(*commands["generate"].split(), "--output", "videos")
    for name in ("spin.mp4", "left.mp4", "roll & co.mp4"):
        mine, theirs = (read_video(folder / "videos" / name).float() for folder in (ranked, tmp_path))
        assert (mine - theirs).abs().mean() < 0.5
    assert (ranked / "videos/coco.json").read_bytes() == (tmp_path / "videos/coco.json").read_bytes()
    cli(*commands["triplets"].split(), "--output", "triplets")
    for split in ("train", "validation"):
        mine, theirs = (load_from_disk(folder / "triplets")[split] for folder in (ranked, tmp_path))
        assert all(list(mine[key]) == list(theirs[key]) for key in ("scene", "track", "frame"))
    cli(*commands["judge"].split(), "--triplets", ranked / "triplets", "--output", "judge")
    state = "checkpoints/step-00000003/state.safetensors"
    for name in ("judge-ddp", "judge-zero"):
        for part in ("weights/", "/exp_avg"):
            mine, theirs = flat(ranked / name / state, part), flat(tmp_path / "judge" / state, part)
            assert (mine - theirs).norm() < 1e-4 * theirs.norm()
        assert (ranked / name / "judge.safetensors").is_file()


@pytest.mark.parametrize("name", ["poisoned-ddp", "poisoned-zero"])
def test_a_gradient_that_is_not_finite_on_one_rank_reaches_neither_weights_nor_moments(ranked, name):
    first, second = (ranked / name / f"checkpoints/step-0000000{step}" for step in (1, 2))
    assert torch.equal(flat(first / "state.safetensors"), flat(second / "state.safetensors"))
    assert json.loads((second / "checkpoint.json").read_text())["progress"]["notes"]["skipped_steps"] == 1


def test_when_one_rank_dies_the_other_exits_by_itself_and_torchrun_resumes(rl, child, launch, unbroken, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        job = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1]), "WORLD_SIZE": "2"}
    command, job["GLOO_SOCKET_IFNAME"] = f"{rl} --output {tmp_path}", "lo"
    _, survivor = child(command, RANK="0", **job)
    assert child(command, ("reindrive.rl.step:roll_out", 3, "SIGKILL"), RANK="1", **job)[1]()[0] == -signal.SIGKILL
    died = time.monotonic()
    code, log = survivor()
    assert (code, "lost touch" in log, time.monotonic() - died < 60) == (1, True, True), log
    out, errors = launch("-m", "reindrive", *command.split(), "--json").communicate(timeout=300)
    assert json.loads(out)["steps"] == 4 and "at step 2" in errors, errors
    assert distance(tmp_path, unbroken) < 1e-4


@pytest.mark.parametrize(("items", "count"), [(16, 3), (5, 2), (2, 8), (64, 64), (0, 2)])
def test_shares_cover_the_items_in_order_and_evenly(items, count):
    shares = [Ranks(rank, count).share(range(items)) for rank in range(count)]
    assert [item for share in shares for item in share] == list(range(items))
    assert max(map(len, shares)) - min(map(len, shares)) <= 1
    assert len(shares[0]) == max(map(len, shares))
