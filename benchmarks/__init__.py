"""Speed and memory beside the authors' tools. See docs/benchmarks.md."""
