"""Every read that an operator is shown, and every sentence about it. None imports task code."""
