"""A network is an encoder, a memory core and a head. The tables are in `common/parts.py`."""
