"""The learner's constants. ``benchmarks/ablation.py`` measures what each rule is worth."""

from __future__ import annotations

from dataclasses import dataclass

from .._utils.rows import SLAB_ENTRIES


@dataclass(frozen=True)
class Settings:
    """Time is counted in full steps."""

    # A full step has so many rows for each atom, and at least so many in all. Fewer would not
    # place the atoms, or repay their Gram matrix.
    rows_an_atom: int = 4
    least_rows: int = 256
    # Few rows come in smaller steps, so many to a pass: their noise leads out of poor minima.
    steps_a_pass: int = 8
    # The share of the draws that ignores the norms, so that huge rows cannot take them all.
    even_share: float = 1 / 8
    # From so many atoms in a code on, ORMP trains better alone than in turns with OMP.
    long_code: int = 16
    # Where less than this share of the energy is left, float32 would lose it.
    float32_share: float = 1e-5

    # Moves overshoot by this factor, since the codes will follow. At 2 they would not settle.
    stretch: float = 1.8
    # Moves shorten with an atom's age. In a stream they do so from this age on, for each use of
    # it in a step: long moves on few uses are mostly noise.
    settling: float = 0.45
    # A lasso's codes change smoothly with the atoms, so its moves can stay long for longer.
    lasso_settling: float = 2.5
    # Annealing ends with the oldest atoms at this share of a whole move.
    last_pace: float = 0.12
    # The result averages an atom over about one in so many steps of its life.
    averaged: float = 3.5

    # Annealing takes so many steps, and so many passes.
    fewest_steps: int = 30
    usual_passes: float = 9
    # While a round changes the loss by more than is worthwhile, it slows by up to this factor.
    most_slowing: float = 3
    # More steps than these would gain under 1%.
    most_steps: int = 400
    # A gain of this share of the loss is worth another round, or another start.
    worthwhile: float = 0.03

    # The noise on a drawn start. It parts rows that are alike, and leaves no row as an atom.
    noise: float = 0.25
    # At full heat, a lasso's penalty is so much of a row's norm,
    first_penalty: float = 0.3
    # and a pursuit's weights lose so many times what noise could give them.
    shrinkage: float = 1.6
    # Against overfitting, a share of that lasts: this number over the rows for each atom.
    scarce_rows: float = 3
    # So many rows for each atom are few. On still fewer, more of it would only raise the
    # training error. A stream anneals afresh at full heat up to here, and then at ever less.
    few_rows: float = 16
    # Nor may a large residual pull in full. That caution halves at so many rows for each atom.
    ample_rows: float = 100
    # A weight of so many residual norms is no noise, and shrinking it would bias the others.
    firm_weight: float = 8

    # The steps from one check of the loss to the next, in which spare atoms prove their worth.
    round_steps: int = 10
    # The spare atoms of a renewal, as a share of all. More find nothing more, and cost time.
    spare_share: float = 0.08
    # The last part of the annealing has no spares, so that the atoms learn to do without.
    last_renewal: float = 0.25
    # That part waits until so many renewals in a row have gained nothing.
    vain_renewals: int = 2
    # The least share of a spare atom's energy that is new. Closer copies mislead a pursuit.
    least_news: float = 0.03

    # Other starts are tried where the atoms leave less than this share of the energy.
    low_rank: float = 0.01
    # Rows whose mean direction is this long are mixtures of similar sources,
    parallel: float = 0.9
    # which a lasso with this share of their norm pushes the atoms out to.
    outward_penalty: float = 0.03
    # The purest rows are near the sources if they leave at most so many times the loss.
    reach: float = 1.7
    # An axis that holds this share of the residuals should have an atom.
    strong_axis: float = 0.1
    # Starts are judged by ORMP, and by this share of OMP's loss, which could own a sum.
    omp_share: float = 0.25

    # A stream thins its rows to those of so many full steps, when it has twice as many.
    steps_held: int = 32
    # It is reviewed when new rows have added this share to the loss that it remembers.
    growth: float = 0.25
    # Reviews may draw so many rows for each new one, which bounds the cost of a young stream.
    review_rows: float = 2
    # Until it thins them, it is young while it holds this share of its rows. A fit to fewer
    # would overfit any that repeat earlier ones.
    young_share: float = 0.4
    # It then anneals afresh in up to so many passes. Half as many miss rare atoms.
    young_passes: float = 30
    # Rows that are gone hold an atom by this share of its mass: their codes would change atoms.
    past_share: float = 0.25

    def step_rows(self, shape: tuple[int, ...], batch_size: int = 1) -> int:
        """Give the rows of a full step for (k, d) atoms. Very wide rows come in fewer."""
        narrow = max(SLAB_ENTRIES // shape[1], self.least_rows // 4)
        least = max(self.rows_an_atom * shape[0], min(narrow, self.least_rows))
        return min(max(batch_size, least), 2 * least)

    def judged_rows(self, shape: tuple[int, ...]) -> int:
        """Give the rows on which to check (k, d) atoms. Too few could miss the loss of one."""
        return self.step_rows(shape, 2 * self.least_rows)

    def start_rows(self, shape: tuple[int, ...]) -> int:
        """Give the rows from which (k, d) atoms start: enough to show any offset."""
        return max(shape[0], min(self.least_rows, self.step_rows(shape)))


SETTINGS = Settings()
