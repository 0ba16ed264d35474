"""The losses of section 3.1.5."""
