"""Activations and token vectors of a small language model, cached outside the repository.

The first call needs PyTorch and transformers (the ``activations`` extra), and downloads
``distilbert/distilgpt2`` from Hugging Face. The text is the language reference that ships
with Python. ``python benchmarks/activations.py`` fills the cache.
"""

from collections.abc import Callable
from functools import cache
from pydoc_data.topics import topics

import numpy as np
from harness import CACHE
from numpy.typing import NDArray

MODEL, LAYER = "distilbert/distilgpt2", 3  # the middle of six
N_PASSAGES, N_POSITIONS = 320, 129


@cache
def passages() -> NDArray[np.float32]:
    """Give activations of shape (passage, position, 768), without position 0.

    The model parks its attention on that position, whose norm dwarfs all others.
    """
    return _cached(f"distilgpt2_layer{LAYER}_{N_PASSAGES}x{N_POSITIONS}", _compute)


@cache
def embeddings() -> NDArray[np.float32]:
    """Give the model's input vector for each token, as an array of shape (50257, 768)."""
    return _cached("distilgpt2_embeddings", _read_embeddings)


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


def token_vectors(
    n_atoms: int, n_rows: int, *, seed: int = 0
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Draw token vectors as atoms, and those of other tokens as rows."""
    vectors = embeddings()
    if n_atoms + n_rows > len(vectors):
        raise ValueError(f"Atoms and rows must share {len(vectors):,} token vectors.")
    order = np.random.default_rng(seed).permutation(len(vectors))
    return vectors[np.sort(order[n_rows:][:n_atoms])], vectors[order[:n_rows]]


def _cached(name: str, make: Callable[[], NDArray[np.float32]]) -> NDArray[np.float32]:
    path = CACHE / f"{name}.npy"
    if not path.exists():
        found = make()
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(path, found)
    return np.load(path)


def _read_embeddings() -> NDArray[np.float32]:
    from transformers import AutoModel

    return (
        AutoModel.from_pretrained(MODEL).get_input_embeddings().weight.detach().numpy()
    )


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
    print(passages().shape, embeddings().shape)
