"""The acquires and releases that can be made relaxed without the schedule explorer noticing, and why."""

UNCAUGHT: dict[str, tuple[str, str]] = {}
