"""Counters over time: tables with a row for each element and period, where each element's own past says what to expect.

`fitting` learns the baseline, `stored_baseline` applies a stored one to further periods, and `judging` finds the faults
against either. docs/method.md explains the steps.
"""
