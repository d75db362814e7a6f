"""The `add` verbs. Each checks all of its input first, then makes one commit."""
