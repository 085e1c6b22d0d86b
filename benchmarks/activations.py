"""Activations of a small language model, computed once and cached outside the repository.

The first call needs PyTorch and transformers (the ``activations`` extra), and downloads
``distilbert/distilgpt2`` from Hugging Face. The text is the language reference that ships
with Python. ``python benchmarks/activations.py`` fills the cache.
"""

import os
from functools import cache
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from numpy.typing import NDArray

MODEL, LAYER = "distilbert/distilgpt2", 3  # the middle of six
N_PASSAGES, N_POSITIONS = 320, 129
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "dictsel")


@cache
def passages() -> NDArray[np.float32]:
    """Give activations of shape (passage, position, 768), without position 0.

    The model parks its attention on that position, whose norm dwarfs all others.
    """
    path = CACHE / f"distilgpt2_layer{LAYER}_{N_PASSAGES}x{N_POSITIONS}.npy"
    if not path.exists():
        found = _compute()
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(path, found)
    return np.load(path)


def activations(
    n_train: int, n_held_out: int, *, seed: int = 0
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Give training and held-out rows from different passages, less the training mean.

    There are up to 32,768 and 8,192 of them.
    """
    rng = np.random.default_rng(seed)
    parts = np.split(rng.permutation(passages()), [4 * N_PASSAGES // 5])
    train, held_out = (
        rng.permutation(part.reshape(-1, part.shape[-1]))[:n_rows]
        for part, n_rows in zip(parts, (n_train, n_held_out), strict=True)
    )
    mean = train.mean(axis=0)
    return train - mean, held_out - mean


def _compute() -> NDArray[np.float32]:
    import torch
    from transformers import AutoModel, AutoTokenizer

    # Some topics repeat others.
    paragraphs = dict.fromkeys(
        p for text in topics.values() for p in text.split("\n\n")
    )
    text = " ".join(" ".join(paragraphs).split())
    tokens = AutoTokenizer.from_pretrained(MODEL)(text, return_tensors="pt").input_ids
    tokens = tokens[0, : N_PASSAGES * N_POSITIONS].reshape(N_PASSAGES, N_POSITIONS)
    model = AutoModel.from_pretrained(MODEL)
    with torch.no_grad():
        states = [
            model(batch, output_hidden_states=True).hidden_states[LAYER][:, 1:]
            for batch in tokens.split(16)
        ]
    return torch.cat(states).numpy()


if __name__ == "__main__":
    print(passages().shape)
