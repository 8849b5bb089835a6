"""What at least two roles need: settings, records, the chunk codec and the networks."""
