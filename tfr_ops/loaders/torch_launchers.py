"""What a PyTorch loader can find out about the libraries that are driving it."""

from typing import Any

from tfr_ops.loaders.launchers import frames_in

_DATALOADER_MODULES = "torch.utils.data.dataloader", "torchdata.stateful_dataloader.stateful_dataloader"
_LIGHTNING_FIT_MODULES = "lightning.pytorch.loops.fit_loop", "pytorch_lightning.loops.fit_loop"


def starting_iterator() -> Any:
    """Return the DataLoader iterator that is starting a worker at this moment, or None."""
    frames = (frame for frame in frames_in(*_DATALOADER_MODULES) if frame.f_code.co_name == "__init__")
    return next((frame.f_locals.get("self") for frame in frames), None)


def is_accelerate_starting_a_loop() -> bool:
    return any(frame.f_code.co_name == "__iter__" for frame in frames_in("accelerate.data_loader"))


def lightning_epoch() -> int:
    """Return the epoch of the Lightning `fit` that is calling, or 0."""
    for frame in frames_in(*_LIGHTNING_FIT_MODULES):
        return frame.f_locals["self"].trainer.current_epoch
    return 0
