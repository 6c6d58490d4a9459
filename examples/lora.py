"""LoRA on distilgpt2, which learns Python's reference manual. Needs transformers and peft.

python examples/lora.py
"""

from pydoc_data.topics import topics

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

import byzmd
from byzmd.torch import TorchProblem, split, state_dict

BASE, LENGTH = "distilbert/distilgpt2", 32


def network():
    torch.manual_seed(0)
    lora = LoraConfig(task_type="CAUSAL_LM", r=8, lora_alpha=16, fan_in_fan_out=True)
    return get_peft_model(AutoModelForCausalLM.from_pretrained(BASE), lora)


def problem(shard):
    text = " ".join(" ".join(topics.values()).split())
    tokens = torch.tensor(AutoTokenizer.from_pretrained(BASE)(text, verbose=False).input_ids)
    samples = [{"input_ids": ids, "labels": ids} for ids in tokens.unfold(0, LENGTH, LENGTH)]
    return TorchProblem(shard, network(), None, split(samples[32:], shard), test=samples[:32])


def adapter(run, folder):
    """Save the run's result as a PEFT adapter, and load that onto a fresh base model."""
    model = network()
    model.load_state_dict(state_dict(run))
    model.save_pretrained(folder)
    return PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(BASE), folder)


if __name__ == "__main__":
    job = {"workers": 3, "rounds": 10, "local_optimizer": "adamw", "local_steps": 3}
    print(byzmd.run(problem=f"{__file__}:problem", batch_size=4, out="runs/lora", **job)["metrics"])
    adapter("runs/lora", "runs/lora-adapter").print_trainable_parameters()
