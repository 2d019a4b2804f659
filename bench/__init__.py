"""Times halgo's workloads beside its peers: python -m bench --help."""
