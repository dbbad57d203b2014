"""Several processes with no process group, and frameworks that divide the data themselves."""

import itertools
import json
import shutil
import socket
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

import tfr_ops
from tests.loaders.samples import ids, long_only, publish
from tfr_ops import UsageError
from tfr_ops.loaders.process_groups import ProcessGroup

SBATCH = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "2", "SLURM_PROCID": "0"}
SRUN = SBATCH | {"SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "2"}
TORCHRUN = {"RANK": "1", "WORLD_SIZE": "2"}


def tf_config(task, workers):
    cluster = {"worker": ["127.0.0.1:1"] * workers, "evaluator": ["127.0.0.1:1"]}
    return {"TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": task, "index": 0}})}


SEVERAL = {
    "srun": SRUN,
    "srun, known only by its task": SBATCH | {"SLURM_PROCID": "1"},
    "Open MPI": {"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "2"},
    "MPICH in a step of one task": SRUN | {"SLURM_STEP_NUM_TASKS": "1", "PMI_RANK": "1", "PMI_SIZE": "2"},
    "PMIx, which gives no size": {"PMIX_RANK": "1"},
    "TF_CONFIG": tf_config("worker", 2),
}
ALONE = {
    "sbatch": SBATCH,
    "one step of one task": SRUN | {"SLURM_STEP_NUM_TASKS": "1"},
    "torchrun of one in srun": SRUN | {"RANK": "0", "WORLD_SIZE": "1"},
    "mpirun of one": SBATCH | {"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "1"},
    "one worker": tf_config("worker", 1),
    "an evaluator": tf_config("evaluator", 2),
    "an empty TF_CONFIG": {"TF_CONFIG": "{}"},
}


@pytest.fixture
def launch(monkeypatch):
    def set_variables(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return set_variables


@pytest.mark.parametrize("launcher", SEVERAL)
def test_one_of_several_processes_must_say_what_it_reads(shared_ids, load, launch, launcher):
    dataset = shared_ids(20)
    launch(SEVERAL[launcher])

    with pytest.raises(UsageError, match=r"one of 2 processes.*`rank` and `world_size`.*rank=0, world_size=1"):
        list(load(dataset))
    with pytest.raises(UsageError, match="every process would be rank 0"):
        load(dataset, world_size=2)
    assert ids(load(dataset, rank=1, world_size=2)) == list(range(10, 20))
    assert ids(load(dataset, rank=0, world_size=1)) == list(range(20))


@pytest.mark.parametrize("method", ["to_numpy", pytest.param("to_tf", marks=pytest.mark.tensorflow)])
def test_under_torchrun_only_to_torch_takes_a_share_unasked(shared_ids, launch, method):
    dataset = shared_ids(20)
    launch(TORCHRUN)

    with pytest.raises(UsageError, match=f"WORLD_SIZE is 2.*Give {method} this process's `rank`"):
        getattr(dataset, method)()


@pytest.mark.torch
def test_torchruns_ranks_count_and_not_those_of_the_srun_around_it(shared_ids, launch):
    dataset = shared_ids(20)
    launch(SRUN | {"RANK": "3", "WORLD_SIZE": "4"})

    assert ids(dataset.to_torch()) == list(range(15, 20))


@pytest.mark.parametrize("launcher", ALONE)
def test_a_process_that_is_alone_reads_everything(shared_ids, load, launch, launcher):
    dataset = shared_ids(20)
    launch(ALONE[launcher])

    assert ids(load(dataset)) == list(range(20))


def test_ranks_that_cannot_talk_refuse_a_latest_version_that_is_younger_than_they_are(
    project, load, launch, monkeypatch
):
    for day in ("1", "2"):
        latest = publish(project, {"id": "int64"}, {"id": range(4)}, partition=day)
    launch(SRUN)
    assert ids(load(latest, rank=0, world_size=2))  # This process has set the variables itself.
    monkeypatch.setattr("tfr_ops.loaders.same_version.was_launched", lambda: True)

    with pytest.raises(UsageError, match=r"Version 2 .* was published after this job started.*version=N"):
        list(load(latest, rank=0, world_size=2))
    assert len(ids(load(latest, rank=0, world_size=1))) == 8
    assert len(ids(load(tfr_ops.open_dataset(latest.uri, version=2), rank=0, world_size=2))) == 4
    monkeypatch.setattr("tfr_ops.loaders.same_version._process_start", lambda: float("inf"))
    assert len(ids(load(latest, rank=0, world_size=2))) == 4


@pytest.mark.torch
def test_torchruns_ranks_compare_versions_and_seeds_without_a_group(project, launch, monkeypatch):
    from torch.distributed import TCPStore

    for day in ("1", "2"):
        uri = publish(project, {"id": "int64"}, {"id": range(4)}, partition=day).uri
    listener = socket.create_server(("127.0.0.1", 0))  # The store would bind all interfaces.
    port = listener.getsockname()[1]
    agent = TCPStore("127.0.0.1", port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach())
    launch(TORCHRUN)
    settings = {"TORCHELASTIC_USE_AGENT_STORE": "True", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(agent.port)}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)

    def rank(number, *versions, seed=0):
        monkeypatch.setattr("tfr_ops.loaders.same_version._CHOICES", defaultdict(list))  # As in a process of its own.
        for version in versions:
            tfr_ops.open_dataset(uri, version).to_numpy(rank=number, world_size=2, shuffle=True, seed=seed)

    rank(0, 1, 1, 2), rank(1, 1, 2)  # One has made a further loader.
    with pytest.raises(UsageError, match=r"opened version 2 .* another opened version 1"):
        rank(1, 2)
    with pytest.raises(UsageError, match="seed=1, and another with seed=0"):
        rank(1, 1, seed=1)


def test_a_rank_still_reads_after_the_one_that_held_the_groups_store_has_ended(shared_ids, monkeypatch):
    def refuse(key, value):
        raise RuntimeError("Connection refused")

    monkeypatch.setattr("tfr_ops.loaders.process_groups.torch_group", lambda: ProcessGroup("a group", 1, 2, refuse))

    assert ids(shared_ids(20).to_numpy(rank=1, world_size=2)) == list(range(10, 20))


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("workers", [None, *(pytest.param(count, marks=pytest.mark.torch) for count in (0, 2))])
def test_a_rank_that_peeks_at_a_batch_stays_in_step_with_the_others(shared_ids, workers):
    def loader(rank):
        options = {"batch_size": 8, "shuffle": True, "rank": rank, "world_size": 2}
        if workers is None:
            return shared_ids(200, shards=4).to_numpy(**options)
        from torch.utils.data import DataLoader

        return DataLoader(shared_ids(200, shards=4).to_torch(**options), batch_size=None, num_workers=workers)

    ranks = [loader(0), loader(1)]
    next(iter(ranks[0]))

    epochs = [ids(itertools.chain(*ranks)) for _ in range(2)]

    assert epochs[0] != epochs[1] and sorted(epochs[0]) == sorted(epochs[1]) == list(range(200))


@pytest.fixture
def two_keras_processes():
    """Return a function that makes Keras divide its data as the first of two processes does."""
    import keras

    class FirstOfTwo(keras.distribution.DataParallel):
        num_model_replicas = 2

        def __init__(self, auto_shard_dataset):
            self._auto_shard_dataset = auto_shard_dataset
            self._num_processes, self._process_id, self._is_multi_process = 2, 0, True

    yield lambda auto_shard_dataset=True: keras.distribution.set_distribution(FirstOfTwo(auto_shard_dataset))
    keras.distribution.set_distribution(None)


@pytest.mark.tensorflow
@pytest.mark.parametrize("graph", [False, True])
def test_keras_never_divides_a_ranks_share_again(shared_ids, launch, two_keras_processes, graph):
    from keras.src.trainers.data_adapters import get_data_adapter

    def data(**options):
        return shared_ids(20).to_tf(batch_size=2, features=["id"], drop_remainder=True, graph=graph, **options)

    def given_to_fit(data):
        return ids(get_data_adapter(data).get_numpy_iterator())

    launch(SRUN)
    made_before = data(rank=0, world_size=2).map(lambda batch: batch).prefetch(1)
    two_keras_processes()

    with pytest.raises(UsageError, match="auto_shard_dataset = False"):
        data(rank=0, world_size=2)
    with pytest.raises(UsageError, match="auto_shard_dataset = False"):
        given_to_fit(made_before)
    with pytest.raises(UsageError, match="auto_shard_dataset = False"):
        shared_ids(20).to_numpy(rank=0, world_size=2)
    assert given_to_fit(data()) == list(range(0, 20, 2))
    two_keras_processes(auto_shard_dataset=False)
    assert given_to_fit(made_before) == list(range(10))
    with pytest.raises(UsageError, match="each would read every record"):
        data()


@long_only
@pytest.mark.tensorflow
@pytest.mark.parametrize("job", ["tf_distribute", pytest.param("keras_distribution", marks=pytest.mark.grain)])
def test_the_multi_worker_recipes_train_on_each_record_once(shared_ids, tmp_path, job):
    isolated = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("Without a network namespace, the workers cannot be kept on loopback")
    program = [sys.executable, "-m", "tests.loaders.keras_jobs", job, shared_ids(40, shards=4).uri, tmp_path]

    subprocess.run([*isolated, *program], cwd=Path(__file__).parents[2], check=True, timeout=600)

    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1))
    assert first["counts"] == second["counts"]
    assert first["counts"] == {recipe: [2] * 40 for recipe in first["counts"]}
    assert "Give to_tf this process's `rank`" in first["no rank"]
    assert sum("and another opened version" in str(seen["versions"]) for seen in (first, second)) == 1
