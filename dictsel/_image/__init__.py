"""The parts of `dictsel.image`: axes, patches, noise and holes, in any dimension."""
