"""What `hpo doctor` is told."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    subject: str
    state: Literal["ok", "note", "wrong"]
    text: str
    """What was found, and the fix if it needs one."""
