"""Write a token's vector as a few others, with the rest of the vocabulary as atoms.

``python token_vector.py distilbert/distilgpt2`` reads that language model, which needs PyTorch,
transformers and a download. With no argument, made vectors stand in.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from dictsel import SparseCoder, sparse_encode

WORDS = (" queen", " Paris", " walked", " happier", " seven")


def model_vectors(name):
    """Give a model's tokens, their input vectors, and the tokens that start the `WORDS`."""
    from transformers import AutoModel, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name)
    table = AutoModel.from_pretrained(name).get_input_embeddings().weight
    # Some models pad their table with vectors that belong to no token.
    vectors = table.detach().float().numpy()[: len(tokenizer)]
    tokens = [tokenizer.decode([number]) for number in range(len(vectors))]
    shown = [tokenizer.encode(word, add_special_tokens=False)[0] for word in WORDS]
    return tokens, vectors, list(dict.fromkeys(shown))


def made_vectors(n_words, n_compounds, rng, n_features=256):
    """Give a stand-in: words in random directions, and compounds that each mix two."""
    words = rng.standard_normal((n_words, n_features))
    pairs = rng.permutation(n_words)[: 2 * n_compounds].reshape(-1, 2)
    compounds = 0.8 * words[pairs[:, 0]] + 0.6 * words[pairs[:, 1]]
    compounds += 0.1 * rng.standard_normal(compounds.shape)
    tokens = [f"word{number}" for number in range(n_words)]
    tokens += [f"word{first}+word{second}" for first, second in pairs]
    vectors = np.vstack([words, compounds]).astype(np.float32)
    return tokens, vectors, np.arange(n_words, len(vectors))


def main(name=None, n_nonzero_coefs=8, n_many=256, n_words=5000, seed=0):
    rng = np.random.default_rng(seed)
    if name:
        tokens, vectors, shown = model_vectors(name)
        many = rng.choice(len(vectors), n_many, replace=False)
    else:
        tokens, vectors, many = made_vectors(n_words, n_many, rng)
        shown = many[: len(WORDS)]

    # The tokens to be written are left out of the atoms, or each would choose itself.
    others = np.setdiff1d(np.arange(len(vectors)), [*shown, *many])
    atoms = vectors[others]

    # One token at a time: a prepared coder pays for its set-up only once.
    coder = SparseCoder(
        atoms,
        transform_algorithm="ormp",
        transform_n_nonzero_coefs=n_nonzero_coefs,
        n_jobs=-1,
    ).prepare()
    for token in shown:
        x = vectors[[token]]
        code = coder.encode(x)
        weights, used = code[0], np.flatnonzero(code)
        terms = " ".join(
            f"{weights[atom]:+.2f} {tokens[others[atom]]!r}"
            for atom in used[np.argsort(-np.abs(weights[used]))]
        )
        left = np.sum((x - coder.decode(code)) ** 2) / np.sum(x**2)
        print(f"{tokens[token]!r}: {terms} ({left:.1%} of its energy left)")

    # Many tokens at once: the screened pursuit looks among a short list of strong atoms.
    X = vectors[many]
    codes = sparse_encode(
        X,
        atoms,
        algorithm="ormp_screened",
        n_nonzero_coefs=n_nonzero_coefs,
        sparse_output=True,
        n_jobs=-1,
    )
    missed, energies = np.sum((X - codes @ atoms) ** 2, axis=1), np.sum(X**2, axis=1)
    print(f"Tokens coded at once: {codes.shape[0]}")
    print(f"Energy left: {missed.sum() / energies.sum():.1%}")

    figure, axes = plt.subplots(figsize=(5, 3.5), layout="constrained")
    axes.hist(missed / energies, bins=30)
    axes.set(
        xlabel=f"Share of energy that {n_nonzero_coefs} others leave", ylabel="Tokens"
    )
    figure.savefig("token_vector.png")


if __name__ == "__main__":
    main(*sys.argv[1:2])
