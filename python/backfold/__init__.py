"""Point-in-time training data from event logs. The work is done by the `backfold` program that comes with this."""

from ._commands import audit, build, check, diff, explain
from ._matrix import Matrix
from ._process import BackfoldError, BackfoldWarning
from ._reports import AuditReport, CheckReport, DiffReport, Explanation

__all__ = [
    "AuditReport",
    "BackfoldError",
    "BackfoldWarning",
    "CheckReport",
    "DiffReport",
    "Explanation",
    "Matrix",
    "audit",
    "build",
    "check",
    "diff",
    "explain",
]
