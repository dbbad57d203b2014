"""`tokenize` and `pack`, beside `datasets.map` with the same tokenizer and best fit.

    python -m benchmarks.packing [--megabytes N] [--tokenizer tokenizer.json]

The texts are the functions and classes of the Python files that are installed here. Both sides are whole processes
that begin with one JSON Lines file. `datasets` gets an environment of its own, with our release of tokenizers.

It checks nothing, so the goal is for our run up to its shuffled shards. The whole run, with all checks, is given too.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from importlib import metadata
from pathlib import Path

import tfr_ops
from benchmarks.harness import REPOSITORY, at_least, in_turns, measure, publish_anew, write_spec

ENVIRONMENT = REPOSITORY / ".tools/datasets"
BASELINE = Path(__file__).with_name("baselines") / "datasets_map.py"
LENGTH = 2048
LONGEST_TEXT = 100_000  # Longer ones are generated tables, and `datasets` cannot read a line of megabytes.
END_TOKEN = "<|endoftext|>"


def their_python():
    python = ENVIRONMENT / "bin/python"
    if not python.exists():
        uv = [sys.executable, "-m", "uv"]
        packages = ["datasets", f"tokenizers=={metadata.version('tokenizers')}"]
        subprocess.run([*uv, "venv", "-q", "--no-project", "--python", sys.executable, ENVIRONMENT], check=True)
        subprocess.run([*uv, "pip", "install", "-q", "--compile-bytecode", "--python", python, *packages], check=True)
    return python


def gpt2_tokenizer():
    from huggingface_hub import hf_hub_download

    return hf_hub_download("openai-community/gpt2", "tokenizer.json")


def installed_texts():
    """Each once, so that the gate finds no duplicates."""
    seen = set()
    for path in sorted(Path(sysconfig.get_path("purelib")).rglob("*.py")):
        for text in path.read_text(errors="replace").split("\n\n\n"):
            if 0 < len(text) <= LONGEST_TEXT and END_TOKEN not in text and hash(text) not in seen:
                seen.add(hash(text))
                yield text


def write_texts(path, megabytes):
    with path.open("w") as file:
        size = 0
        for text in installed_texts():
            size += file.write(json.dumps({"text": text}) + "\n")
            if size >= megabytes * 10**6:
                break
    return size


def totals_of(dataset):
    totals = {"records": 0, "tokens": 0, "checksum": 0}
    for batch in tfr_ops.open_dataset(dataset).to_numpy("train", batch_size=1024, shuffle=False):
        totals["records"] += len(batch["ids"])
        totals["tokens"] += int((batch["ids_segment_ids"] > 0).sum())
        totals["checksum"] += int(batch["ids"].sum())
    return totals


def padding(totals):
    return f"{1 - totals['tokens'] / (totals['records'] * LENGTH):.2%} padding"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megabytes", type=float, default=300, help="of JSON Lines, if so much is installed")
    parser.add_argument("--tokenizer", type=Path, help=f"one with {END_TOKEN}. By default GPT-2's is downloaded")
    options = parser.parse_args()
    tokenizer = str(options.tokenizer.absolute()) if options.tokenizer else gpt2_tokenizer()
    python = their_python()
    cores = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        source = folder / "texts.jsonl"
        size = write_texts(source, options.megabytes)
        transforms = [
            {"tokenize": {"feature": "text", "tokenizer": tokenizer, "output": "ids", "end_token": END_TOKEN}},
            {"select": ["ids"]},
            {"pack": {"features": ["ids"], "length": LENGTH}},
        ]
        spec = write_spec(folder, "ours", source=str(source), features={"text": "string"}, transforms=transforms)

        def map_anew():
            shutil.rmtree(folder / "cache", ignore_errors=True)
            arguments = source, tokenizer, END_TOKEN, LENGTH, cores, folder / "cache"
            return measure(BASELINE, *arguments, python=python, environment={"HF_HUB_OFFLINE": "1"})

        def write_shards_anew():
            shutil.rmtree(folder / "out", ignore_errors=True)
            return measure("-m", "benchmarks.stages", spec, cores, "convert", "transform")

        ours, published, theirs = in_turns(write_shards_anew, lambda: publish_anew(spec), map_anew)
        our_totals = totals_of(folder / "out/ours")
    their_totals = theirs.result
    assert all(our_totals[key] == their_totals[key] for key in ("tokens", "checksum")), (our_totals, their_totals)
    print(f"  {size / 10**6:.0f} MB, {our_totals['tokens']:,} tokens")
    print(f"  tfr-ops, up to its shards: {ours}, {padding(our_totals)}\n  and on to a published version: {published}")
    print(f"  datasets.map: {theirs}, {padding(their_totals)}")
    at_least("tokenize and pack", theirs.seconds / ours.seconds, 2)
    print(f"with all checks: {theirs.seconds / published.seconds:.2f} times")


if __name__ == "__main__":
    main()
