"""Analyses of the tables that users keep."""
