"""The mutating admission plugins, which run between decoding and validation."""
