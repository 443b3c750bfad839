"""The limits that Linux's control groups put on this process, as containers and Slurm set them.

A limit may be on the process's own group or on any above it. Versions 1 and 2 may be mixed.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

PROCESS = Path("/proc/self")
# For each version: the files of the limits and of the usage, and the prefix in memory.stat.
MEMORY_FILES = (
    (("memory.max", "memory.high"), "memory.current", ""),
    (("memory.limit_in_bytes",), "memory.usage_in_bytes", "total_"),
)


@dataclass(frozen=True)
class Memory:
    """In bytes."""

    total: int
    free: int


def cpu_quota() -> float | None:
    """The cores' worth of time that it may use."""
    quotas = []
    for group in _groups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # with no limit, it is "max" or -1
                quota, period = (int(n) for name in names for n in _read(group / name).split())
                quotas += [quota / period] * (quota > 0)
    return min(quotas, default=None)


def memory_limits() -> Iterator[Memory]:
    """Cached files count as free, since the kernel drops them before it kills anything."""
    for group in _groups("memory"):
        for limits, usage, prefix in MEMORY_FILES:
            for limit in limits:
                with suppress(OSError, ValueError):
                    total, used = int(_read(group / limit)), int(_read(group / usage))
                    yield Memory(total, max(0, total - used + _cached(group, prefix)))


def _cached(group: Path, prefix: str) -> int:
    try:
        counts = dict(line.split() for line in _read(group / "memory.stat").splitlines())
    except OSError:
        return 0
    return sum(int(counts.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive"))


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's groups, and of those above them."""
    try:
        memberships = [line.split(":", 2) for line in _read(PROCESS / "cgroup").splitlines()]
        mounts = [line.split() for line in _read(PROCESS / "mountinfo").splitlines()]
    except OSError:
        return
    for _, _, _, root, folder, *_, kind, _, options in mounts:
        if kind == "cgroup2" or (kind == "cgroup" and controller in options.split(",")):
            for _, controllers, name in memberships:
                if (controller if kind == "cgroup" else "") in controllers.split(","):
                    # A container may see only its own group, mounted as the root.
                    path = Path(name)
                    inside = path.relative_to(root) if path.is_relative_to(root) else Path()
                    yield from (folder / each for each in (inside, *inside.parents))


def _read(file: Path) -> str:
    return file.read_text(encoding="utf-8", errors="surrogateescape")
