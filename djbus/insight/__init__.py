"""Every read that an operator is shown, and its wording. Only the doctor imports task code."""
