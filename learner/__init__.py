"""Learning: batches, targets, the update and checkpoints."""
