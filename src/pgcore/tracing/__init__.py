"""Python functions to vector code, and their derivatives. docs/architecture.md shows the way."""
