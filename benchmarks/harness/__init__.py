"""Starts tenants in each arrangement, talks to them, and records what they measure."""
