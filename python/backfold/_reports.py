"""The reports of the commands: as data, as text, and drawn in a notebook."""

import html
from typing import Any


class Report:
    def __init__(self, data: dict[str, Any]) -> None:
        self._text: str = data.pop("text")
        #: What the command prints with --json.
        self.data = data

    def __repr__(self) -> str:
        return self._text.rstrip()


class CheckReport(Report):
    def __init__(self, data: dict[str, Any]) -> None:
        super().__init__(data)
        self.columns: list[dict[str, Any]] = data["columns"]


class Explanation(Report):
    """The events behind the cells of one row."""


class AuditReport(Report):
    """`verdict` is "pass", "warn" or "fail"."""

    def __init__(self, data: dict[str, Any], page: str) -> None:
        super().__init__(data)
        self.verdict: str = data["verdict"]
        self.findings: list[dict[str, Any]] = data["findings"]
        #: The columns that the findings accuse of leaking.
        self.drop: list[str] = data["drop"]
        #: A whole page, with plots.
        self.html = page

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart.
        style = "width: 100%; height: 40em; border: 0; resize: vertical"
        return f'<iframe sandbox title="Audit" style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'


class DiffReport(Report):
    """`verdict` is "same", "appended" or "different"."""

    def __init__(self, data: dict[str, Any]) -> None:
        self.markdown: str = data.pop("markdown")
        super().__init__(data)
        self.verdict: str = data["verdict"]

    def _repr_markdown_(self) -> str:
        return self.markdown
