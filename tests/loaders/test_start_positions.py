"""`epoch` and `first_batch` hold under libraries that count the epochs themselves."""

import itertools

import pytest

from tests.loaders.samples import ids

pytestmark = [
    pytest.mark.filterwarnings("ignore:This DataLoader will create"),
    pytest.mark.filterwarnings("ignore:'set_vital' is deprecated"),
]
OPTIONS = {"batch_size": 4, "features": ["id"], "shuffle": True}
RESUMED = OPTIONS | {"epoch": 3, "first_batch": 20}


@pytest.fixture
def dataset(shared_ids):
    return shared_ids(99, shards=3)


@pytest.fixture
def expected(dataset):
    """The rest of epoch 3, and all of epoch 4."""
    return [ids(dataset.to_numpy(**OPTIONS, epoch=3))[80:], ids(dataset.to_numpy(**OPTIONS, epoch=4))]


@pytest.mark.parametrize("method", ["to_numpy", pytest.param("to_torch", marks=pytest.mark.torch)])
def test_set_epoch_at_the_top_of_each_epoch_keeps_first_batch(dataset, expected, method):
    loader, seen = getattr(dataset, method)(**RESUMED), []

    for epoch in (3, 4):
        loader.set_epoch(epoch)
        seen.append(ids(loader))

    assert seen == expected


def prepared(loader, workers=0, **settings):
    from accelerate import Accelerator, DataLoaderConfiguration
    from torch.utils.data import DataLoader

    accelerator = Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(**settings))
    return accelerator.prepare(DataLoader(loader, batch_size=None, num_workers=workers))


@pytest.mark.torch_ecosystem
@pytest.mark.parametrize(
    "settings", [{}, {"dispatch_batches": False}, {"workers": 2}, {"use_stateful_dataloader": True}], ids=str
)
def test_accelerate_on_one_process_resumes(dataset, expected, settings):
    batches = prepared(dataset.to_torch(**RESUMED), **settings)

    assert [ids(batches), ids(batches)] == expected
    batches.set_epoch(4)
    assert ids(batches) == expected[1]


@pytest.mark.torch_ecosystem
def test_accelerate_continues_a_loaded_state_and_moves_on_after_a_loop_that_was_left(dataset, expected):
    loader = dataset.to_torch(**OPTIONS)
    loader.load_state_dict(dataset.to_numpy(**RESUMED).state_dict())
    batches = prepared(loader)

    assert [ids(itertools.islice(batches, 2)), ids(batches)] == [expected[0][:8], expected[1]]


@pytest.mark.torch_ecosystem
@pytest.mark.parametrize("wrapper", ["stateful", "stateful with workers", "sampler node"])
def test_torchdata_resumes(dataset, expected, wrapper):
    from torchdata import nodes
    from torchdata.stateful_dataloader import StatefulDataLoader

    loader = dataset.to_torch(**RESUMED)
    if wrapper == "sampler node":
        batches = nodes.Loader(nodes.SamplerWrapper(loader))
    else:
        batches = StatefulDataLoader(loader, batch_size=None, num_workers=0 if wrapper == "stateful" else 2)
    batches.state_dict()  # It starts an iterator.

    assert [ids(batches), ids(batches)] == expected


def lightning_epochs(make_loader, checkpoint=None, save=None, **settings):
    import lightning.pytorch as pl
    import torch

    seen = {}

    class Model(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)

        def train_dataloader(self):
            return make_loader()

        def training_step(self, batch, _):
            seen.setdefault(self.current_epoch, []).extend(batch["id"].tolist())

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    quiet = dict.fromkeys(["logger", "enable_progress_bar", "enable_model_summary", "enable_checkpointing"], False)
    trainer = pl.Trainer(accelerator="cpu", devices=1, **quiet, **settings)
    trainer.fit(Model(), ckpt_path=checkpoint)
    if save:
        trainer.save_checkpoint(save)
    return list(seen.values())


@pytest.mark.torch_ecosystem
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("workers", [0, 2])
def test_lightning_resumes_and_never_repeats_an_epochs_order(dataset, expected, tmp_path, workers):
    from torch.utils.data import DataLoader

    def loader(options=OPTIONS):
        return DataLoader(dataset.to_torch(**options), batch_size=None, num_workers=workers)

    uninterrupted = dataset.to_numpy(**OPTIONS)
    epochs = [ids(uninterrupted) for _ in range(4)]
    checkpoint = tmp_path / "end.ckpt"

    assert lightning_epochs(lambda: loader(RESUMED), max_epochs=2) == expected
    assert lightning_epochs(loader, save=checkpoint, max_epochs=2, reload_dataloaders_every_n_epochs=1) == epochs[:2]
    assert lightning_epochs(loader, checkpoint, max_epochs=4) == epochs[2:]
