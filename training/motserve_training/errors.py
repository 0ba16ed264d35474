"""The error that training and export report to the user."""


class TrainingError(Exception):
    """Something is wrong with the data, the configuration or a checkpoint. The message says what, in one line."""


class NotACheckpointError(TrainingError):
    """A path is something other than a run or its checkpoint. The message says what."""
