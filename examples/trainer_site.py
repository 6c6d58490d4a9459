"""Hugging Face's Trainer as one site: LoRA on Python's own reference. Needs the examples extra.

byzmd run --script examples/trainer_site.py --workers 3 --rounds 3
"""

import argparse
import os
from pydoc_data.topics import topics

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments

import byzmd.torch.transformers

parser = argparse.ArgumentParser()
parser.add_argument("--base", default="distilbert/distilgpt2")
base = parser.parse_args().base
index, sites = int(os.environ.get("BYZMD_INDEX", 0)), int(os.environ.get("BYZMD_WORKERS", 1))

text = " ".join(" ".join(topics.values()).split())
tokens = torch.tensor(AutoTokenizer.from_pretrained(base)(text, verbose=False).input_ids)
samples = [{"input_ids": ids, "labels": ids} for ids in tokens.unfold(0, 32, 32)[:160]]

torch.manual_seed(0)
lora = LoraConfig(r=4, target_modules=["c_attn"], fan_in_fan_out=True, task_type="CAUSAL_LM")
model = get_peft_model(AutoModelForCausalLM.from_pretrained(base), lora)
arguments = TrainingArguments(
    f"runs/trainer-{index}", learning_rate=5e-3, eval_strategy="epoch", disable_tqdm=True
)
trainer = Trainer(
    model, arguments, train_dataset=samples[16:][index::sites], eval_dataset=samples[:16]
)
byzmd.torch.transformers.join(trainer, "127.0.0.1:50051")
trainer.train()
trainer.save_model()
