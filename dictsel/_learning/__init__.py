"""Dictionary learning: atoms move, by coding batches and refitting them to the codes."""
