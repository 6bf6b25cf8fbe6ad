"""Simulated tables with known faults, for trying netwhy out.

The tests and benchmarks also share its other modules, which load only when imported by name.
"""

from netwhy.demo.counters import cell_counters
from netwhy.demo.drive import drive_sites, drive_test

__all__ = ["cell_counters", "drive_sites", "drive_test"]
