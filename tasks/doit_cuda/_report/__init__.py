"""Records as terminal text, CSV, HTML, Prometheus metrics and archives."""
