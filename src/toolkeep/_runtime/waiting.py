from .drivers import Driver
from .drivers import run_sync as drive


class Waiter(Driver):
    until = Driver.wait


__all__ = ["Waiter", "drive"]
