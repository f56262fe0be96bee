"""Routing and background work, on real `sheaf-worker` processes."""
