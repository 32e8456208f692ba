"""Writes the logits that lesson 12 ships. It needs PyTorch and transformers, and downloads 350 MB.

They are DistilGPT2's (Hugging Face, Apache 2.0): https://huggingface.co/distilbert/distilgpt2
"""

import json
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "distilbert/distilgpt2"
PROMPTS = [
    "The cat sat on the",
    "My favourite food is",
    "The president of the United",
    "It was a dark and stormy night, and the",
]
NAMED_TOKENS = 60
FOLDER = Path(__file__).parents[1] / "workbench" / "course" / "lessons" / "distilgpt2"


def main() -> None:
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL).eval()

    def logits_after(text: str) -> np.ndarray:
        with torch.no_grad():
            return model(**tokenizer(text, return_tensors="pt")).logits[0, -1].numpy()

    # A draft that sees only the last two words stands for a smaller model.
    logits = np.array(
        [[logits_after(p), logits_after(" ".join(["", *p.split()[-2:]]))] for p in PROMPTS]
    )
    likeliest = np.unique(np.argsort(-logits)[..., :NAMED_TOKENS]).tolist()
    about = {
        "credit": f"Made with Hugging Face's {MODEL} (Apache 2.0) by tools/make_logits.py",
        "prompts": PROMPTS,
        "words": {token: tokenizer.decode(token) for token in likeliest},
    }
    FOLDER.mkdir(exist_ok=True)
    np.save(FOLDER / "logits.npy", logits)
    (FOLDER / "about.json").write_text(json.dumps(about) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
