"""Filters groups of similar patches, on a team's threads."""

from .passes cimport Index, memory_of, passes_for, start_of
from .team cimport Crew, Team


cdef extern from "vector/passes.hpp" nogil:
    const Index ROW_MARGIN

    cdef struct SimilarPatches:
        Index n_planes, n_guides, plane
        const void* guide
        const void* pilot
        const void* noisy
        void* total
        void* weight
        const double* variances
        const void* shares
        const Index* runs
        Index n_runs, run_length
        const Index* rows
        Index n_rows, row_length, group_size
        const Index* references
        const Index* corners
        const Index* bounds
        Index n_tiles

    # Declared here, so that other kernels need not know of teams.
    cdef cppclass GroupPasses "Passes":
        void mix_groups(const SimilarPatches&, Crew&) const

MARGIN = ROW_MARGIN


def add_estimates(
    Team team, layout, groups, guide, pilot, noisy, const double[::1] variances, shares,
    total, weight,
):
    """Add the groups of some tiles to `total` and `weight`. See vector/passes.hpp."""
    cdef const Index[::1] runs = layout.runs, rows = layout.rows, bounds = groups.bounds
    cdef const Index[::1] references = groups.references, corners = groups.corners
    cdef const GroupPasses* passes = <const GroupPasses*>passes_for(pilot.itemsize == 4)
    cdef SimilarPatches job
    job.n_planes, job.n_guides, job.plane = len(pilot), len(guide), pilot[0].size
    job.guide, job.pilot, job.noisy = memory_of(guide), memory_of(pilot), memory_of(noisy)
    job.total, job.weight = start_of(total), start_of(weight)
    job.variances, job.shares = &variances[0], memory_of(shares)
    job.runs, job.n_runs, job.run_length = &runs[0], len(runs), layout.run_length
    job.rows, job.n_rows, job.row_length = &rows[0], len(rows), layout.row_length
    job.references, job.corners = &references[0], &corners[0]
    job.group_size, job.bounds, job.n_tiles = layout.group_size, &bounds[0], len(bounds) - 1
    with nogil:
        passes.mix_groups(job, team.crew)
    team.conclude()
