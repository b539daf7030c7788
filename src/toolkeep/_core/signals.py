from .locks import fork_safe_lock as lasting_lock

__all__ = ["lasting_lock"]
