"""Learn atoms from a stream of activations, and name each by the tokens that use it.

``python token_atoms.py distilbert/distilgpt2`` reads that language model, which needs PyTorch,
transformers and a download. With no argument, made activations stand in.
"""

import sys
from collections import Counter
from itertools import chain, islice
from pydoc_data.topics import topics

import matplotlib.pyplot as plt
import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dictsel import ReplacementOMPDictionary, metrics


def model_batches(name, n_passages=16, n_positions=129):
    """Give tokens and their activations in the middle layer, on Python's manual."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer, network = (
        AutoTokenizer.from_pretrained(name),
        AutoModel.from_pretrained(name),
    )
    paragraphs = dict.fromkeys("\n\n".join(topics.values()).split("\n\n"))
    text = " ".join(" ".join(paragraphs).split())
    ids = tokenizer(text, return_tensors="pt", verbose=False).input_ids[0]
    passages = ids[: len(ids) - len(ids) % n_positions].reshape(-1, n_positions)
    order = np.random.default_rng(0).permutation(len(passages))
    for batch in passages[order].split(n_passages):
        with torch.no_grad():
            layers = network(batch, output_hidden_states=True).hidden_states
        # Position 0 is left out: attention parks there, and its norm dwarfs all others.
        states = layers[len(layers) // 2][:, 1:]
        tokens = [tokenizer.decode(token) for token in batch[:, 1:].flatten()]
        yield np.array(tokens), states.flatten(0, 1).float().cpu().numpy()


def made_batches(n_tokens=200, n_features=96, n_rows=2048):
    """Give a stand-in: a token's direction, less of the two before it, and a large offset."""
    rng = np.random.default_rng(0)
    directions = rng.standard_normal((n_tokens, n_features))
    offset = 5 * rng.standard_normal(n_features)
    names = np.array([f"token{number}" for number in range(n_tokens)])
    while True:
        ids = rng.integers(n_tokens, size=n_rows + 2)
        rows = (
            directions[ids[2:]]
            + 0.4 * directions[ids[1:-1]]
            + 0.2 * directions[ids[:-2]]
        )
        rows += offset + 0.1 * rng.standard_normal(rows.shape)
        yield names[ids[2:]], rows.astype(np.float32)


def main(name=None, n_components=256, n_batches=12):
    batches = model_batches(name) if name else made_batches()
    tokens, held_out = map(np.concatenate, zip(*islice(batches, 4), strict=True))

    # The first batch fixes the mean, so that the atoms do not chase a moving one.
    first = next(batches)
    centre = StandardScaler(with_std=False).fit(first[1])
    model = ReplacementOMPDictionary(
        n_components,
        n_nonzero_coefs=8,
        positive_code=True,
        sparse_output=True,
        random_state=0,
    )
    pipeline, explained = make_pipeline(centre, model), []
    for _, rows in islice(chain([first], batches), n_batches):
        model.partial_fit(centre.transform(rows))
        explained.append(metrics.explained_variance(pipeline, held_out))
    print(
        f"Variance explained: {explained[0]:.1%} at first, and then {explained[-1]:.1%}"
    )

    model.drop_training_state()
    codes = pipeline.transform(held_out)
    print(f"Unused atoms: {len(metrics.unused_atoms(codes))} of {n_components}")
    strongest, _ = metrics.strongest_rows(codes, 10)
    names = [
        Counter(tokens[rows[rows >= 0]].tolist()).most_common(3) for rows in strongest
    ]
    n_pure = sum(bool(name) and name[0][1] >= 8 for name in names)
    print(f"Atoms that stand for one token: {n_pure}")
    frequencies = metrics.atom_frequencies(codes)
    for atom in np.argsort(-frequencies)[:: max(1, n_components // 12)]:
        shown = ", ".join(f"{token!r} x{count}" for token, count in names[atom])
        print(f"Atom {atom}: {frequencies[atom]:.1%} of rows, strongest at {shown}")

    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
    left.plot(range(1, len(explained) + 1), explained)
    left.set(xlabel="Batch", ylabel="Held-out variance explained")
    right.semilogy(np.sort(frequencies)[::-1])
    right.set(xlabel="Atom, by rank", ylabel="Share of rows that use it")
    figure.savefig("token_atoms.png")


if __name__ == "__main__":
    main(*sys.argv[1:2])
