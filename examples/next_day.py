"""Train on three weeks of flights, and then score each next day from saved state: python examples/next_day.py"""

import tempfile
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path

import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

import backfold

flights = pd.read_csv(Path(__file__).parents[1] / "fixtures/flights/flights.csv.gz", dtype_backend="pyarrow")
days = pd.to_datetime(flights["time_hour"].astype(str)).dt.date

# At each midnight, for each plane that has flown lately: will it leave late today?
spec = {
    "sources": {"flights": {"path": "logs", "time": "time_hour + minute * interval '1min'"}},
    "snapshots": {
        "planes": {"from": "flights", "key": "tailnum", "every": "day", "start": "2013-01-08", "active_within": "7d"}
    },
    "features": {
        "plane": {
            "from": "flights",
            "key": "tailnum",
            "windows": ["1d", "7d", "all"],
            "select": ["count(*) AS flights", "avg(dep_delay >= 15) AS late", "last(carrier) AS carrier"],
        }
    },
    "labels": {
        "today": {
            "from": "flights",
            "key": "tailnum",
            "horizon": "1d",
            "select": "count(*) FILTER (WHERE dep_delay >= 15) > 0 AS late",
        }
    },
    "matrix": {"from": "planes", "ids": "tailnum", "select": "plane.*", "labels": "today.late AS late"},
}

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    (folder / "logs").mkdir()

    def deliver(day: date) -> None:
        flights[days == day].to_parquet(folder / "logs" / f"{day}.parquet", index=False)

    for number in range(1, 23):
        deliver(date(2013, 1, number))
    training = backfold.build(spec, data_dir=folder, state=folder / "state")
    model = HistGradientBoostingClassifier(random_state=0).fit(*training.xy())

    for day in [date(2013, 1, 23), date(2013, 1, 24)]:
        deliver(day)
        midnight = datetime.combine(day + timedelta(days=1), time(), UTC)
        rows = backfold.build(spec, data_dir=folder, state=folder / "state", at=midnight)
        risks = model.predict_proba(rows.x(training))[:, 1]
        riskiest = rows.to_pandas()["tailnum"][risks.argmax()]
        print(f"{midnight:%Y-%m-%d}: {len(risks)} planes, of which {riskiest} has the highest risk, {risks.max():.2f}")
