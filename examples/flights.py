"""From the flights log to a model of late arrivals: python examples/flights.py"""

from pathlib import Path

from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

import backfold

flights = {
    "path": Path(__file__).parents[1] / "fixtures/flights/flights.csv.gz",
    "time": "time_hour + minute * interval '1min'",
    "known_later": {"arr_delay": "event_time + (dep_delay + air_time + 90) * interval '1min'"},
}
lateness = {"from": "flights", "windows": ["3h", "1d"], "clock": "known", "select": "avg(arr_delay >= 15) AS late"}
keys = ["carrier", "origin", "dest", "tailnum"]
spec = {
    "sources": {"flights": flights},
    "features": {f"by_{key}": {**lateness, "key": key} for key in keys},
    "matrix": {
        "from": "flights",
        "lead": "2h",
        "select": ["carrier", "distance", "hour(event_time) AS hour", *(f"by_{key}.*" for key in keys)],
        "labels": "arr_delay >= 15 AS late",
        "mature_after": "1d",
        "split": {"test": "2013-01-24"},
    },
}

print(backfold.audit(spec).verdict)
matrix = backfold.build(spec)
model = HistGradientBoostingClassifier(random_state=0).fit(*matrix.xy("train"))
x, y = matrix.xy("test")
print(f"AUC on the last week: {roc_auc_score(y, model.predict_proba(x)[:, 1]):.2f}")
