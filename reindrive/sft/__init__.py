"""The supervised stage: one loop, and a task for each kind of generator."""
