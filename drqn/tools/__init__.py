"""The commands around training: `check-env`, `sweep`, `bench` and `scale`."""
