"""Arguments, results, options and errors as stored text, and back."""
