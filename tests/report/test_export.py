import io

import pandas as pd

from popbias_pipeline.report.export import as_csv


def test_exported_text_stays_text_in_a_spreadsheet():
    risky = [
        "007",
        "=1+1",
        "-2",
        "@x",
        "1e5",
        "MAR1",
        "true",
        "1MAR",
        "123456789012",
        "1.10",
        "3-4",
    ]
    table = pd.DataFrame({"id": [*risky, "SKU123", "22423", "85123A"], "change": -0.5})
    found = pd.read_csv(io.BytesIO(as_csv(table).encode()))
    assert found["id"].tolist() == [*(f"'{text}" for text in risky), "SKU123", "22423", "85123A"]
    assert set(found["change"]) == {-0.5}
