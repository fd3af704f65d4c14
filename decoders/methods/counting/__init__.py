"""The default decoder for observations that repeat. docs/decoders.md describes its steps."""
