import json

import pytest
import torch
from safetensors.torch import load_file

from reindrive.generators.lora import find_adapter

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def test_zero_2_with_bf16_and_compilation_trains_as_one_eager_process_does(rl, cli, launch, tmp_path):
    options = [*rl.split(), "--precision", "bf16", "--device", "cuda", "--steps", "2", "--micro_batch", "1"]
    options += ["--reward.function", "reindrive.reward.examples:steadier"]
    cli(*options, "--compile", "false", "--output", "eager")
    options += ["--compile", "true", "--gradient_checkpointing", "true", "--distributed", "deepspeed"]
    ranks = min(torch.cuda.device_count(), 2)
    for steps in (1, 2):  # the second resumes
        command = ("-m", "reindrive", *options, "--steps", steps, "--output", "zero", "--json")
        out, errors = (process := launch(*command, ranks=ranks, cwd=tmp_path)).communicate(timeout=900)
        assert process.returncode == 0 and json.loads(out)["skipped_steps"] == 0, errors
    eager, zero = (load_file(find_adapter(name)) for name in ("eager", "zero"))
    assert {weight.dtype for weight in zero.values()} == {torch.float32}
    updates = (torch.cat([run[name].flatten() for name in sorted(run) if "lora_B" in name]) for run in (eager, zero))
    assert torch.cosine_similarity(*updates, dim=0) > 0.5
