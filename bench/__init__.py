"""Lodger beside llama.cpp, on the same files. Run it with `make bench`."""
