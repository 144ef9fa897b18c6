import signal


def heed_ctrl_c():
    """A shell starts background jobs with it ignored, and their children inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
