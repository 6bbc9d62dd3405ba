"""Deploy tasks: jobs that are made once the whole fleet is on the new code."""
