"""The figures of a report. Importing any of these modules loads matplotlib."""
