"""Word, Excel and PowerPoint files, read from their XML (ECMA-376).

The maintained readers each lose some of what a person sees, such as a clause's number, a currency
or a hidden row, and don't say so. `benchmarks/office.py` measures that.
"""
