"""The time to audit full-size BERT, GPT-2 and ViT, with PyTorch's dropout and with ours.

Each model is built from its default configuration, with every dropout rate at 0.1, and gets a
batch of two. The audit's time is also given in training steps of that batch, measured in the same
run. The target is that each audit passes within a minute.
"""

import sys
import time
import timeit

import torch
import transformers

import workbench as wb
from workbench.torch import replace_dropout

TARGET_SECONDS = 60
RATES = {"hidden_dropout_prob": 0.1, "attention_probs_dropout_prob": 0.1}


def models():
    tokens = torch.randint(1000, (2, 128))
    yield "BERT", transformers.BertModel(transformers.BertConfig()), tokens
    yield "GPT-2", transformers.GPT2Model(transformers.GPT2Config()), tokens
    yield "ViT", transformers.ViTModel(transformers.ViTConfig(**RATES)), torch.randn(2, 3, 224, 224)


def step_seconds(model, batch):
    def step():
        model(batch).last_hidden_state.square().sum().backward()
        model.zero_grad()

    return min(timeit.repeat(step, number=1, repeat=2))


def main():
    is_met = True
    for name, model, batch in models():
        for whose in ("PyTorch's", "our"):
            if whose == "our":
                replace_dropout(model)
            step = step_seconds(model, batch)
            start = time.perf_counter()
            report = wb.audit_model(model, batch)
            seconds = time.perf_counter() - start
            print(
                f"{name} with {whose} dropout: {report.verdict} in {seconds:.1f} s, "
                f"or {seconds / step:.0f} training steps"
            )
            is_met &= report.passed and seconds < TARGET_SECONDS
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
