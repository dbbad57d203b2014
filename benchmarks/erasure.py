"""Erasing a customer of one day from the retail year, against a full rebuild, with all default checks."""

import shutil
from collections import Counter

import pandas as pd

import tfr_ops
from benchmarks import feeds
from benchmarks.harness import at_most, data_folder, measure, median_of, write_spec

FEATURES = {
    "InvoiceNo": "string",
    "StockCode": "string",
    "Description": {"type": "string", "optional": True},
    "Quantity": "int64",
    "InvoiceDate": "timestamp",
    "UnitPrice": "float32",
    "CustomerID": {"type": "int64", "optional": True},
    "Country": "string",
}
TRANSFORMS = [{"vocabulary": {"features": ["CustomerID", "StockCode"], "grow": True}}]


def erasure(folder, scale):
    feeds.write("retail", folder, data_folder())
    days = sorted((folder / "retail").iterdir())
    for day in days[round(len(days) * scale) :]:
        shutil.rmtree(day)
    spec = write_spec(
        folder, "sales", source=f"{folder}/retail/{{partition}}/", features=FEATURES, transforms=TRANSFORMS
    )
    dataset = folder / "out/sales"
    measure("-m", "tfr_ops", "run", spec)
    customers = iter(customers_of_one_day(folder / "retail"))

    def erase():
        customer, records = next(customers)
        before = sum(tfr_ops.open_dataset(dataset).splits.values())
        measured = measure("-m", "tfr_ops", "erase", dataset, "--key", f"CustomerID={customer}", "--reason", "asked")
        assert before - sum(tfr_ops.open_dataset(dataset).splits.values()) == records
        return measured

    erased = median_of(erase)
    rebuilt = median_of(measure, "-m", "tfr_ops", "run", spec, "--rebuild", "--force")
    print(f"  erase: {erased}\n  rebuild: {rebuilt}")
    at_most("erasing a customer of one day, against a rebuild", erased.seconds / rebuilt.seconds, 0.1)


def customers_of_one_day(source):
    """Each with the number of their records, from the middle of the year on."""
    days = [Counter(pd.read_csv(path).CustomerID.dropna().astype(int)) for path in sorted(source.glob("*/data.csv"))]
    visits = Counter(customer for day in days for customer in day)
    return [(customer, day[customer]) for day in days[len(days) // 2 :] for customer in day if visits[customer] == 1]
