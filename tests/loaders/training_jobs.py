"""Programs that train on two CPU processes. Each rank writes what it saw to FOLDER/RANK.json.

python -m tests.loaders.training_jobs JOB DATASET FOLDER
"""

import json
import os
import sys
from pathlib import Path

sys.modules["tensorflow"] = None  # Importing it would now fail.

import torch  # noqa: E402
from torch.utils.data import DataLoader  # noqa: E402

import tfr_ops  # noqa: E402


def new_loader(dataset, batch_size=4):
    return tfr_ops.open_dataset(dataset).to_torch(batch_size=batch_size, features=["id"], shuffle=True)


def loss_of(model, batch):
    return model(batch["id"][:, None].float()).abs().mean()


def train(model, batches):
    """The gradients are averaged at each step, which would wait forever if the ranks had unequal numbers of them."""
    seen = []
    for batch in batches:
        loss_of(model, batch).backward()
        seen += batch["id"].tolist()
    return seen


def ddp_and_accelerate(dataset, folder):
    from accelerate import Accelerator, DataLoaderConfiguration

    rank, loader = int(os.environ.pop("RANK")), new_loader(dataset)
    torch.distributed.init_process_group("gloo", (folder / "rendezvous").as_uri(), rank=rank, world_size=2)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
    # A spawned worker has neither the process group nor, here, the variable RANK.
    batches = DataLoader(loader, batch_size=None, num_workers=1, multiprocessing_context="spawn" if rank else "fork")
    seen = {"ddp": train(model, batches), "state": loader.state_dict()}

    # As if a run had published while the ranks were starting.
    stale = tfr_ops.open_dataset(dataset)
    stale._version += rank
    for name, read in {
        "numpy": lambda: stale.to_numpy(rank=rank, world_size=2),
        "torch": stale.to_torch,
        "workers": lambda: DataLoader(stale.to_torch(), batch_size=None, num_workers=1),
        "no rank": stale.to_numpy,
        "alone": lambda: stale.to_numpy(rank=0, world_size=1),
    }.items():
        try:
            seen[name] = sum(len(batch["id"]) for batch in read())
        except tfr_ops.UsageError as error:
            seen[name] = str(error)

    os.environ["RANK"] = str(rank)
    accelerator = Accelerator(cpu=True)
    assert accelerator.num_processes == 2
    seen["accelerate"] = train(accelerator.prepare(torch.nn.Linear(1, 1)), DataLoader(loader, batch_size=None))
    for dispatch in (None, False):
        accelerator = Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(dispatch_batches=dispatch))
        try:
            list(accelerator.prepare(DataLoader(new_loader(dataset), batch_size=None)))
        except tfr_ops.UsageError as error:
            seen.setdefault("prepared", []).append(str(error))
    (folder / f"{rank}.json").write_text(json.dumps(seen))
    torch.distributed.destroy_process_group()


def lightning(dataset, folder):
    """Two processes run an epoch and a part. One process then resumes from each of their checkpoints."""
    import lightning.pytorch as pl
    from lightning.pytorch.strategies import DDPStrategy

    class Model(pl.LightningModule):
        def __init__(self, name):
            super().__init__()
            self.layer, self.name, self.seen = torch.nn.Linear(1, 1), name, {}

        def training_step(self, batch, _):
            self.seen.setdefault(self.current_epoch, []).extend(batch["id"].tolist())
            (folder / f"{self.name}{self.global_rank}.json").write_text(json.dumps(self.seen))
            return loss_of(self.layer, batch)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    class FileRendezvous(DDPStrategy):
        """Lightning's own rendezvous would listen on every interface."""

        def setup_distributed(self):
            self.set_world_ranks()
            rendezvous = (folder / "rendezvous").as_uri()
            torch.distributed.init_process_group("gloo", rendezvous, rank=self.global_rank, world_size=2)

    def saving(name, **when):
        return pl.callbacks.ModelCheckpoint(folder, name, enable_version_counter=False, **when)

    quiet = {"accelerator": "cpu", "logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    strategy, callbacks = (
        FileRendezvous(start_method="fork"),
        [
            saving("end-{epoch}", save_top_k=-1),
            *(saving(f"step-{steps}", every_n_train_steps=steps) for steps in (5, 7)),
        ],
    )
    loader = new_loader(dataset)  # Made before there are any ranks, and inherited by both.
    pl.Trainer(devices=2, strategy=strategy, max_steps=7, callbacks=callbacks, **quiet).fit(Model(""), loader)
    for name, checkpoint, batch_size in [
        ("end", "end-epoch=0", 4),
        ("last", "step-5", 8),
        ("part", "step-7", 4),
        ("longer", "step-5", 4),
        ("shorter", "step-7", 20),
    ]:
        trainer = pl.Trainer(devices=1, max_epochs=3, enable_checkpointing=False, **quiet)
        try:
            trainer.fit(Model(name), new_loader(dataset, batch_size), ckpt_path=folder / f"{checkpoint}.ckpt")
        except tfr_ops.UsageError as error:
            (folder / f"{name}.json").write_text(json.dumps(str(error)))


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2], Path(sys.argv[3]))
