"""The only code that changes a job's state: SQL routines, and thin typed functions over them."""
