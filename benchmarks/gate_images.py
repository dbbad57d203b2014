"""The gate on deliveries of 100 photos: ten honest ones, and then each fault in an eleventh.

    python -m benchmarks.gate_images [FOLDER] [--keep FOLDER]

FOLDER holds real photos; by default it is TFR_OPS_CONFORMANCE_DATA. If they are fewer than 1,100, the deliveries are
random crops of them. The spec resizes to 64 by 64. CleanVision takes part where it is installed; it looks at each
delivery alone, and a fault counts as found if it flags more images than in any honest delivery.
"""

import argparse
import contextlib
import io
import os
import tempfile
from importlib import import_module, util
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import tfr_ops
from benchmarks.gate import outcome as outcome_of
from tests.support.photos import FAULTS, delivery, jpeg

HONEST = 10
SIZE = 100


def photos(folder):
    random = np.random.default_rng(0)
    count = (HONEST + 1) * SIZE
    paths = sorted(path for path in Path(folder).rglob("*.jp*g") if "formats" not in path.parts)
    if len(paths) >= count:
        return [Image.open(path).convert("RGB") for path in random.permutation(paths)[:count]]
    # One of the conformance folders holds the same photo in eight orientations.
    sources = [ImageOps.exif_transpose(Image.open(path)).convert("RGB") for path in paths if "exif" not in path.parts]
    crops = []
    for image in (sources[at] for at in random.integers(len(sources), size=count)):
        width, height = (np.array(image.size) * random.uniform(0.3, 0.7)).astype(int)
        left = random.integers(image.width - width)
        top = random.integers(image.height - height)
        crops.append(image.crop((left, top, left + width, top + height)).resize((320, 240)))
    return crops


def clean_vision(folder):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        lab = import_module("cleanvision").Imagelab(data_path=str(folder))
        lab.find_issues(n_jobs=1, verbose=False)
    return int(lab.issues.filter(like="is_").any(axis=1).sum())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", default=os.environ.get("TFR_OPS_CONFORMANCE_DATA"))
    parser.add_argument("--keep", help="a new folder to leave the dataset and its reports in")
    options = parser.parse_args()
    if not options.folder:
        print("Skipped: name a folder of photos, or set TFR_OPS_CONFORMANCE_DATA.")
        return
    every = photos(options.folder)
    *honest, last = (delivery(every[start : start + SIZE]) for start in range(0, len(every), SIZE))
    with contextlib.nullcontext(options.keep) if options.keep else tempfile.TemporaryDirectory() as root:
        spec = {"name": "photos", "source": f"{root}/raw/{{partition}}/", "destination": root}
        spec |= {
            "transforms": [{"resize": {"feature": "image", "size": [64, 64]}}],
            "validation": {"tensorflow": False},
        }

        def run(name, files, dry_run):
            for path, image in files.items():
                Path(root, "raw", name, path).parent.mkdir(parents=True, exist_ok=True)
                Path(root, "raw", name, path).write_bytes(jpeg(image))
            result = tfr_ops.run(spec, name, workers=1, dry_run=dry_run)
            flagged = clean_vision(Path(root, "raw", name)) if util.find_spec("cleanvision") else None
            return outcome_of(result.findings), flagged, " ".join(finding.message for finding in result.findings)[:110]

        usual = [run(f"day{number:02}", files, dry_run=False) for number, files in enumerate(honest)]
        faulty = {name: run(f"fault{at:02}", FAULTS[name][0](last, honest[-1]), True) for at, name in enumerate(FAULTS)}
    for name, (outcome, flagged, message) in [*enumerate(usual), *faulty.items()]:
        print(f"{name!s:<28}{outcome:<9}{'' if flagged is None else f'CleanVision {flagged:>3}  '}{message}")
    for what, rows in (("honest deliveries", usual), ("faults", faulty.values())):
        outcomes = [row[0] for row in rows]
        print(f"Of {len(outcomes)} {what}: {outcomes.count('blocked')} blocked, {outcomes.count('warned')} warned of")
    if util.find_spec("cleanvision"):
        in_honest = [flagged for _, flagged, _ in usual]
        noticed = sum(flagged > max(in_honest) for _, flagged, _ in faulty.values())
        print(f"CleanVision flags images in {np.count_nonzero(in_honest)} honest ones, and finds {noticed} faults")


if __name__ == "__main__":
    main()
