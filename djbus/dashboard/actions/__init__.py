"""What a button does: its question, its form and its report."""
