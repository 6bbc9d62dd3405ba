"""What every topic builds on: a snapshot, sentences, reasons, typed input and pages."""
