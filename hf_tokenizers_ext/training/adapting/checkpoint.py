"""The file from which an interrupted run goes on: the changes to the new rows, and the optimizer's state."""

from hashlib import sha256
from pathlib import Path
from time import monotonic

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from ...destination import replacing

FORMAT_VERSION = 1
SECONDS_BETWEEN_SAVES = 30
_ADAM_STATE = ("step", "exp_avg", "exp_avg_sq")


def name_of_run(model: torch.nn.Module, windows: np.ndarray, *settings: object) -> str:
    """A digest of everything that decides the result. Some thousand numbers stand for each weight."""
    digest = sha256(repr((FORMAT_VERSION, windows.shape, settings)).encode() + windows.tobytes())
    for weight in model.parameters():
        digest.update(weight.flatten()[:: weight.numel() // 1000 + 1].float().cpu().numpy().tobytes())
    return digest.hexdigest()


class Checkpoint:
    """The checkpoint of one run. With no path, nothing is kept."""

    def __init__(self, path: Path | None, run: str) -> None:
        self._path, self._run, self._saved_at = path, run, monotonic()

    def restore(self, optimizer: torch.optim.Optimizer) -> int:
        """Put back the optimizer's parameters and state, if there is a file, and return the steps done."""
        if not self._path or not self._path.exists():
            return 0
        try:
            with safe_open(self._path, "pt") as file:
                notes = file.metadata() or {}
                stored = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        except SafetensorError as error:
            raise ValueError(f"{self._path} is damaged ({error}); delete it to start again") from None
        if notes.get("run") != self._run:
            raise ValueError(
                f"{self._path} is from an interrupted run with another model, text, setting or release; "
                "repeat that run to finish it, or delete the file"
            )
        state = optimizer.state_dict()
        for place, parameter in enumerate(optimizer.param_groups[0]["params"]):
            parameter.detach().copy_(stored[f"{place}.value"])
            state["state"][place] = {name: stored[f"{place}.{name}"] for name in _ADAM_STATE}
        optimizer.load_state_dict(state)
        return int(notes["steps"])

    def save_if_due(self, optimizer: torch.optim.Optimizer, steps: int) -> None:
        if not self._path or monotonic() - self._saved_at < SECONDS_BETWEEN_SAVES:
            return
        tensors = {
            f"{place}.{name}": tensor
            for place, parameter in enumerate(optimizer.param_groups[0]["params"])
            for name, tensor in {"value": parameter.detach(), **optimizer.state[parameter]}.items()
        }
        with replacing(self._path) as staged:
            save_file(tensors, staged, {"run": self._run, "steps": str(steps)})
        self._saved_at = monotonic()

    def remove(self) -> None:
        if self._path:
            self._path.unlink(missing_ok=True)
