"""PyTorch is optional."""

from importlib.util import find_spec


def require_torch(method: str) -> None:
    if find_spec("torch") is None:
        message = f'the {method} method needs PyTorch: pip install ".[neural]"'
        raise ModuleNotFoundError(message, name="torch")
