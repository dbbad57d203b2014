"""From a folder of daily invoices to a SavedModel that takes raw requests."""

import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pandas as pd

import tfr_ops

DAYS = 14
INPUTS = ["user", "item", "country_item", "hour", "price"]


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "tfr_ops", *map(str, arguments)], stdout=subprocess.PIPE, text=True)


source, out = (Path(name).absolute() for name in sys.argv[1:])
out.mkdir(parents=True, exist_ok=True)
spec, days = out / "retail.yaml", sorted(path.name for path in source.iterdir())
written = command("init", source, "--name", "retail", "--destination", out).stdout
spec.write_text(written + Path(__file__).with_name("transforms.yaml").read_text())
print("Published:", sum(tfr_ops.run(spec, day).status != "blocked" for day in days[:DAYS]), "of", DAYS, "days")

dataset = tfr_ops.open_dataset(out / "retail")
vocabularies = {name: dataset.constants[name]["vocabulary"] for name in ("user", "item")}
unknown = []
for day in dataset.partitions:
    [batch] = tfr_ops.open_dataset(dataset.uri, partitions=day).to_numpy(batch_size=10**6)
    unknown += [np.mean(batch[name] < own["oov_buckets"]) for name, own in vocabularies.items()]
print(f"Unknown ids on the worst day: {max(unknown):.1%}")

sizes = {name: own["num_ids"] for name, own in vocabularies.items()} | {"country_item": 20000, "hour": 24, "price": 20}
ids = {name: keras.Input((), dtype="int64", name=name) for name in INPUTS}
vectors = keras.layers.Concatenate()([keras.layers.Embedding(sizes[name], 8)(ids[name]) for name in INPUTS])
model = keras.Model(ids, keras.layers.Dense(1, "sigmoid")(keras.layers.Dense(32, "relu")(vectors)))
model.compile("adam", "binary_crossentropy", metrics=["auc"])
model.fit(dataset.to_tf("train", 256, features=INPUTS, label="bulk", shuffle=True), epochs=3, verbose=0, shuffle=False)
_, auc = model.evaluate(dataset.to_tf("eval", 256, features=INPUTS, label="bulk"), verbose=0)
print(f"AUC on held-out invoices: {auc:.2f}")

layer = dataset.preprocessing_layer(INPUTS)
archive = keras.export.ExportArchive()
archive.track(model)
archive.add_endpoint("serve", lambda request: model(layer(request)), input_signature=[layer.serving_signature])
archive.write_out(str(out / "model"), verbose=False)

logs = pd.read_csv(next((source / days[DAYS]).iterdir()))
for what, factor in (("The next day", 1), ("The same with prices times 100", 100)):
    logs.assign(UnitPrice=logs.UnitPrice * factor).to_csv(out / "logs.csv", index=False)
    print(f"{what}: {command('skew', dataset.uri, out / 'logs.csv').stdout}", end="")
