"""Find the directions of three radio sources, from the complex signals of a line of sensors."""

import matplotlib.pyplot as plt
import numpy as np

from dictsel import sparse_encode
from dictsel.constraints import BlockSparsity

N_SENSORS, ANGLES = 32, np.arange(-60, 61)


def steering(angles):
    """Give what sensors half a wavelength apart receive from each direction, in degrees."""
    return np.exp(
        1j * np.pi * np.outer(np.sin(np.radians(angles)), np.arange(N_SENSORS))
    )


def main(n_snapshots=20, seed=0):
    rng = np.random.default_rng(seed)

    def noise(*shape):
        return (rng.normal(size=shape) + 1j * rng.normal(size=shape)) / np.sqrt(2)

    # The third source is 20 dB weaker than the others, and hides among their side lobes.
    sources, strengths = np.array([-20, 5, 14]), np.array([1, 1, 0.1])
    X = (noise(n_snapshots, 3) * strengths) @ steering(sources)
    X += 0.1 * noise(n_snapshots, N_SENSORS)

    # All snapshots are one block: they share their directions, each with its own amplitudes.
    atoms = steering(ANGLES)
    codes = sparse_encode(
        X,
        atoms,
        algorithm="ormp",
        n_nonzero_coefs=3,
        constraint=BlockSparsity(),
        blocks=np.zeros(n_snapshots),
    )
    power = np.mean(abs(codes) ** 2, axis=0)
    found = np.flatnonzero(power)
    print(f"Directions in degrees: {ANGLES[found]}, for {sources}")
    print(f"Largest error: {abs(ANGLES[found] - sources).max()}")

    beam = np.mean(abs(X @ atoms.conj().T / N_SENSORS) ** 2, axis=0)
    figure, ax = plt.subplots(figsize=(8, 4), layout="constrained")
    ax.plot(ANGLES, 10 * np.log10(beam), label="Delay and sum")
    ax.stem(ANGLES[found], 10 * np.log10(power[found]), "C1", bottom=-40, label="ORMP")
    ax.set(xlabel="Direction in degrees", ylabel="Power in dB", ylim=(-40, 5))
    ax.legend()
    figure.savefig("directions.png")


if __name__ == "__main__":
    main()
