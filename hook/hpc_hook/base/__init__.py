"""Helpers that know nothing about containers."""
