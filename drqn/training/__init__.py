"""One call of training: its settings, its resources, the driver's loop and saving."""
