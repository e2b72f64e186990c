"""Protocols that are fixed before any result is seen, and bundles that an auditor can check."""
