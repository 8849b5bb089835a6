"""What a run leaves behind and shows while it goes: its folder, metrics and display."""
