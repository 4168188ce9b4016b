"""The error of a probe that cannot be run at all."""


class ProbeError(Exception):
    """The probe's command or named port is missing. As upstream, that is neither a success nor a failure."""
