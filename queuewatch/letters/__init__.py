"""Pure functions that read letters. Nothing here does I/O or trusts what it reads."""
