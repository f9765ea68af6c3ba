"""How fast everything that users call is. docs/performance.md has the results."""
