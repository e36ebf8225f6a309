"""Give each vehicle the sides that no sensor saw."""

from reindrive.completion.vehicles import (
    DEFAULT_COMPLETION,
    complete_vehicles,
    completion_digest,
    find_completion,
    load_completer,
)

__all__ = ["DEFAULT_COMPLETION", "complete_vehicles", "completion_digest", "find_completion", "load_completer"]
