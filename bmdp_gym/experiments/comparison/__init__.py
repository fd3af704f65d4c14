"""The comparison of decoders: problems as data, scores on fresh episodes, and one table."""
