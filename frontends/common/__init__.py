"""What the frontends share: import aliasing, tracing, update rules and initializers."""
