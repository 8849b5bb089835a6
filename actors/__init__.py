"""Playing: environments, exploration, the acting loop and evaluation."""
