"""What the tracker raises for input that it cannot take."""


class InputError(ValueError):
    """The caller's input is at fault, and the tracker is unchanged."""
